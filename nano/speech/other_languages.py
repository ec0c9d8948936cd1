"""Writes out money and common units in languages other than English. espeak-ng reads their numbers and times."""

import re

_SYMBOLS = ("km/h", "km", "cm", "mm", "m", "kg", "g", "°C", "min")
_NAMES = {
    "de": "Kilometer pro Stunde,Kilometer,Zentimeter,Millimeter,Meter,Kilogramm,Gramm,Grad Celsius,Minuten",
    "es": "kilómetro* por hora,kilómetro*,centímetro*,milímetro*,metro*,kilo*,gramo*,grado* Celsius,minuto*",
    "fr": "kilomètre* par heure,kilomètre*,centimètre*,millimètre*,mètre*,kilo*,gramme*,degré* Celsius,minute*",
    "pt": "quilômetro* por hora,quilômetro*,centímetro*,milímetro*,metro*,quilo*,grama*,grau* Celsius,minuto*",
}
"""The names of those symbols, in their order. A star marks where the plural has its s."""
_NUMBER = r"\d+(?:[.,]\d+)*"
_MEASURE = re.compile(rf"(?<![\w.,])({_NUMBER}) ?({'|'.join(_SYMBOLS)})(?![\w'/])")
_LEADING_CURRENCY = re.compile(rf"([$€£¥₹]) ?({_NUMBER})")
_GERMAN_TIME = re.compile(r"(\b\d\d?:\d\d) Uhr\b")


def other_words(text: str, language: str) -> str:
    """Returns the text with names for the units that are known in a language, which is a code such as "de"."""
    text = _LEADING_CURRENCY.sub(r"\2 \1", text)
    if language == "de":
        text = _GERMAN_TIME.sub(r"\1", text)  # espeak-ng says "Uhr" itself.
    if language not in _NAMES:
        return text
    names = dict(zip(_SYMBOLS, _NAMES[language].split(","), strict=True))

    def measure(match: re.Match[str]) -> str:
        amount, symbol = match.groups()
        return f"{amount} {names[symbol].replace('*', '' if amount == '1' else 's')}"

    return _MEASURE.sub(measure, text)
