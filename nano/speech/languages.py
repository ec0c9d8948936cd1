"""The languages that Whisper knows, and the ways in which people and programs write them."""

import re

from nano.errors import InputError, unknown

_TABLE = """
af:Afrikaans am:Amharic ar:Arabic as:Assamese az:Azerbaijani ba:Bashkir be:Belarusian bg:Bulgarian bn:Bengali bo:Tibetan
br:Breton bs:Bosnian ca:Catalan cs:Czech cy:Welsh da:Danish de:German el:Greek en:English es:Spanish et:Estonian
eu:Basque fa:Persian fi:Finnish fo:Faroese fr:French gl:Galician gu:Gujarati ha:Hausa haw:Hawaiian he:Hebrew hi:Hindi
hr:Croatian ht:Haitian_Creole hu:Hungarian hy:Armenian id:Indonesian is:Icelandic it:Italian ja:Japanese jw:Javanese
ka:Georgian kk:Kazakh km:Khmer kn:Kannada ko:Korean la:Latin lb:Luxembourgish ln:Lingala lo:Lao lt:Lithuanian lv:Latvian
mg:Malagasy mi:Maori mk:Macedonian ml:Malayalam mn:Mongolian mr:Marathi ms:Malay mt:Maltese my:Myanmar ne:Nepali
nl:Dutch nn:Nynorsk no:Norwegian oc:Occitan pa:Punjabi pl:Polish ps:Pashto pt:Portuguese ro:Romanian ru:Russian
sa:Sanskrit sd:Sindhi si:Sinhala sk:Slovak sl:Slovenian sn:Shona so:Somali sq:Albanian sr:Serbian su:Sundanese
sv:Swedish sw:Swahili ta:Tamil te:Telugu tg:Tajik th:Thai tk:Turkmen tl:Tagalog tr:Turkish tt:Tatar uk:Ukrainian ur:Urdu
uz:Uzbek vi:Vietnamese yi:Yiddish yo:Yoruba yue:Cantonese zh:Chinese
"""
LANGUAGE_NAMES = dict(entry.replace("_", " ").split(":") for entry in _TABLE.split())
"""The English name of each language, by Whisper's code for it."""

_OTHER_SPELLINGS = {
    "burmese": "my",
    "fil": "tl",
    "filipino": "tl",
    "iw": "he",
    "jv": "jw",
    "mandarin": "zh",
    "nb": "no",
}
_CODES = (
    {code: code for code in LANGUAGE_NAMES}
    | {name.lower(): code for code, name in LANGUAGE_NAMES.items()}
    | _OTHER_SPELLINGS
)


def language_code(text: str) -> str:
    """Returns Whisper's code for a code, an English name or a locale, such as "de", "German" or "de_AT"."""
    if not isinstance(text, str):
        raise InputError(f"A language must be a code or a name, such as 'de' or 'German', not {text!r}.")
    spelling = re.split("[-_]", text.strip().lower(), maxsplit=1)[0]
    if spelling == "auto":
        raise InputError(f"Unknown language {text!r}. To have the language detected, give none.")
    if spelling not in _CODES:
        raise unknown("language", text, [*LANGUAGE_NAMES, *LANGUAGE_NAMES.values()])
    return _CODES[spelling]
