"""The chunks of a streamed chat or completion, as pydantic models. Unknown keys are ignored."""

from pydantic import BaseModel, Field, NonNegativeInt

from nano.decoding.scores import FLOOR, Token, TokenScore


def _token_bytes(token: str) -> bytes:
    """Returns a token's bytes. Completions write a token that is part of a character as `bytes:\\xe2\\x82`."""
    if token.startswith("bytes:\\x"):
        return bytes.fromhex(token.removeprefix("bytes:").replace("\\x", ""))
    return token.encode(errors="replace")


def _finite(logprob: float | None) -> float:
    return logprob if logprob is not None and logprob > FLOOR else FLOOR


def _score(token: bytes, logprob: float | None, top: dict[bytes, float | None], count: int) -> TokenScore:
    best: list[tuple[Token, float]] = [(other, _finite(value)) for other, value in top.items()]
    return TokenScore(token, _finite(logprob), dict(sorted(best, key=lambda pair: -pair[1])[:count]))


class _TopLogprob(BaseModel):
    token: str
    logprob: float | None
    data: list[int] | None = Field(None, alias="bytes")

    def token_bytes(self) -> bytes:
        return _token_bytes(self.token) if self.data is None else bytes(self.data)


class _TokenLogprob(_TopLogprob):
    top_logprobs: list[_TopLogprob] | None = None

    def score(self, count: int) -> TokenScore:
        top = {other.token_bytes(): other.logprob for other in reversed(self.top_logprobs or [])}
        return _score(self.token_bytes(), self.logprob, top, count)


class Logprobs(BaseModel):
    """The log-probabilities in a chunk. A chat fills `content`, and a completion the three lists."""

    content: list[_TokenLogprob] | None = None
    tokens: list[str] = []
    token_logprobs: list[float | None] = []
    top_logprobs: list[dict[str, float | None] | None] = []

    def scores(self, count: int) -> list[TokenScore]:
        """Returns a score for each token, with its `count` likeliest alternatives."""
        if self.content is not None:
            return [chosen.score(count) for chosen in self.content]
        scores = []
        for token, logprob, top in zip(self.tokens, self.token_logprobs, self.top_logprobs, strict=True):
            alternatives = {_token_bytes(other): value for other, value in (top or {}).items()}
            scores.append(_score(_token_bytes(token), logprob, alternatives, count))
        return scores


class _Function(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _ToolCallDelta(BaseModel):
    index: int = 0
    function: _Function = _Function()


class _Delta(BaseModel):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    tool_calls: list[_ToolCallDelta] | None = None


class Choice(BaseModel):
    """A piece of the reply. A chat fills `delta`, and a completion `text`."""

    delta: _Delta = _Delta()
    text: str | None = None
    logprobs: Logprobs | None = None
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class Usage(BaseModel):
    prompt_tokens: NonNegativeInt = 0
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None

    @property
    def cached_tokens(self) -> int:
        details = self.prompt_tokens_details or _PromptDetails()
        return min(details.cached_tokens or 0, self.prompt_tokens)


class Chunk(BaseModel):
    choices: list[Choice] = []
    usage: Usage | None = None
