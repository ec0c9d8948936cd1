"""The events of a streamed reply, in the forms that chats and completions have. Other keys are passed over."""

from pydantic import BaseModel, Field, NonNegativeInt

from nano.decoding.scores import FLOOR, Token, TokenScore


def _spelt_out(token: str) -> bytes:
    """Completions give a part of a character as bytes:\\x.."""
    escaped = token.startswith("bytes:\\x")
    return bytes.fromhex(token.removeprefix("bytes:").replace("\\x", "")) if escaped else token.encode(errors="replace")


def _finite(logprob: float | None) -> float:
    return logprob if logprob is not None and logprob > FLOOR else FLOOR


def _score(token: bytes, logprob: float | None, top: dict[bytes, float | None], count: int) -> TokenScore:
    best: list[tuple[Token, float]] = [(other, _finite(value)) for other, value in top.items()]
    return TokenScore(token, _finite(logprob), dict(sorted(best, key=lambda pair: -pair[1])[:count]))


class _Alternative(BaseModel):
    token: str
    logprob: float | None
    data: list[int] | None = Field(None, alias="bytes")

    def spelling(self) -> bytes:
        return _spelt_out(self.token) if self.data is None else bytes(self.data)


class _Chosen(_Alternative):
    top_logprobs: list[_Alternative] | None = None

    def score(self, count: int) -> TokenScore:
        top = {other.spelling(): other.logprob for other in reversed(self.top_logprobs or [])}
        return _score(self.spelling(), self.logprob, top, count)


class Logprobs(BaseModel):
    content: list[_Chosen] | None = None
    tokens: list[str] = []
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float | None] | None] = []

    def scores(self, count: int) -> list[TokenScore]:
        """With so many alternatives each."""
        if self.content is not None:
            return [chosen.score(count) for chosen in self.content]
        return [
            _score(
                _spelt_out(token), logprob, {_spelt_out(other): value for other, value in (top or {}).items()}, count
            )
            for token, logprob, top in zip(self.tokens, self.token_logprobs, self.top_logprobs, strict=True)
        ]


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class CallPiece(BaseModel):
    index: int = 0
    function: _Function = _Function()


class _Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[CallPiece] | None = None


class Choice(BaseModel):
    delta: _Delta = _Delta()
    text: str | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class _Details(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _Details | None = None

    @property
    def cached_tokens(self) -> int:
        return min((self.prompt_tokens_details or _Details()).cached_tokens or 0, self.prompt_tokens)


class Chunk(BaseModel):
    choices: list[Choice] = []
    usage: Usage | None = None
