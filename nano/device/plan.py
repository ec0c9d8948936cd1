"""The memory plan: adds up what a model will take, and finds a context length that fits or says what would."""

import bisect
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from nano.arrays import round_up
from nano.device import gpu_memory, memory
from nano.device.board import find_board
from nano.device.cuda import integrated_gpu_in_use
from nano.device.memory import megabytes
from nano.device.reclaim import DROP_CACHES
from nano.errors import DoesNotFit

SHORTEST_CHOSEN = 512
"""The shortest context that a plan chooses by itself."""
CONTEXT_STEP = 128
LEFT_FOR_SYSTEM = 200_000_000
_SLACK = 10_000_000
_AVAILABLE = "the available memory"
_CGROUP = "the room under this container's or service's limit"
_SHORTAGE_SECONDS = 30


@dataclass(frozen=True)
class Needs:
    """The bytes that a model takes. `runtime` is always the system's memory, and the rest the GPU's if it has any."""

    weights: int
    vision: int
    scratch: int
    runtime: int
    cache: Callable[[int], int]
    """The size of the KV cache, for a context length."""
    mapped: bool = False
    """Whether the weights stay in the page cache, which the system goes on counting as available."""
    on_gpu: bool = False
    media_store: Callable[[int], int] = lambda context: 0
    """The size of the store of encoded pictures, for a context length."""

    def work_buffers(self, context: int) -> int:
        return self.scratch + self.media_store(context)

    def on_device(self, context: int) -> int:
        return self.weights + self.vision + self.work_buffers(context) + self.cache(context)

    def total(self, context: int) -> int:
        return self.on_device(context) + self.runtime


@dataclass(frozen=True)
class Budget:
    """A limit on memory."""

    name: str
    size: int
    counts: Callable[[Needs, int], int]
    """Returns the bytes that count against it, for a model's needs and a context length."""


@dataclass(eq=False)
class Plan:
    """A model's needs at a chosen context length, with the budgets that they were held against."""

    needs: Needs
    context: int
    in_use: int
    """The bytes that the rest of the process takes, other models included."""
    budgets: list[Budget] = field(default_factory=list)
    name: str = ""
    rest: int = field(default=0, init=False)
    """The part of `in_use` that belongs to no model and no share. It is known once the plan is committed."""

    @property
    def peak(self) -> int:
        return self.in_use + self.needs.total(self.context)

    def exceeded(self) -> Budget | None:
        """Returns the smallest budget that the model does not fit, if there is one."""
        return next((budget for budget in self.budgets if budget.counts(self.needs, self.context) > budget.size), None)

    def remeasured(self, limit: int | None, gpu_free: int | None) -> "Plan":
        """Returns the same needs and context, with the budgets as they are now."""
        in_use = _bytes_in_use()
        return replace(self, in_use=in_use, budgets=_budgets(in_use, limit, gpu_free, self.needs.total(self.context)))

    def items(self) -> dict[str, int]:
        needs = self.needs
        return {
            "weights": needs.weights,
            "vision_tower": needs.vision,
            "kv_cache": needs.cache(self.context),
            "scratch": needs.work_buffers(self.context),
            "runtime": needs.runtime,
            "rest_of_process": self.in_use,
            "total": self.peak,
        }

    def table(self) -> str:
        labels = {"kv_cache": f"KV cache, {self.context} tokens"}
        rows = {labels.get(name, name.replace("_", " ")): size for name, size in self.items().items() if size}
        return "\n".join(f"  {label:26}{megabytes(size):>12}" for label, size in rows.items())

    def commit(self) -> None:
        """Counts this model in later plans, until `release`."""
        self.rest = max(self.in_use - _models_and_shares(), 0)
        _committed.append(self)

    def release(self) -> None:
        _committed.remove(self)


@dataclass(eq=False)
class Share:
    """Memory that is planned for something other than a model, such as a camera."""

    name: str
    size: int = 0
    is_estimate: bool = False
    """Whether its owner does not know its needs yet. A model is never refused for the sake of such a share."""

    def resize(self, size: int) -> None:
        self.size = size
        if size:
            _shares[id(self)] = self
        else:
            _shares.pop(id(self), None)


@dataclass
class _Shortage:
    """The room that was found when the driver's pool last proved too small."""

    room: int = 0
    expires: float = 0.0

    def worth_seeking(self, wanted: int) -> int:
        """Returns `wanted`, or less if that much was not there a moment ago. A vain search costs the page cache."""
        return min(wanted, self.room - _SLACK) if time.monotonic() < self.expires else wanted


_last_shortage = _Shortage()
_committed: list[Plan] = []
_shares: dict[int, Share] = {}


def committed_plans() -> list[Plan]:
    return list(_committed)


def committed_shares() -> list[Share]:
    return list(_shares.values())


def _models_and_shares() -> int:
    models = sum(plan.needs.total(plan.context) for plan in committed_plans())
    return models + sum(share.size for share in committed_shares())


def planned_bytes() -> int:
    """Returns the memory that is planned for the whole process: its models, its shares, and the rest."""
    return _models_and_shares() + min((plan.rest for plan in committed_plans()), default=0)


def headroom(on_loan: int = 0, wanted: int = 0) -> tuple[int, str]:
    """Returns how far the plan could grow, and the name of the limit that it would meet first.

    `on_loan` is memory outside the plan that is in use for the moment, and will come back. `wanted` is the room that
    the caller needs: with less than that, a Jetson's GPU driver is asked for the freed memory that it has kept.
    """
    plans = committed_plans()
    planned = planned_bytes()
    on_gpu = sum(plan.needs.on_device(plan.context) for plan in plans if plan.needs.on_gpu)
    untouched = max(planned - on_gpu - memory.resident_bytes(), -on_loan)
    limits = _system_rooms(_last_shortage.worth_seeking(wanted + untouched))
    if _CGROUP in limits:
        # The libraries' code looks available, as mapped weights do. What is left for the system covers it elsewhere.
        libraries = max(memory.mapped_file_bytes() - _mapped_weights(), 0)
        limits[_CGROUP] -= min(libraries, max(limits[_CGROUP] - untouched, 0))
    rooms = [(size - untouched, name) for name, size in limits.items()]
    if plans:  # The limit is that of the latest model, whose plan took in the whole process.
        rooms += [(budget.size - planned, budget.name) for budget in plans[-1].budgets if budget.name == "memory_limit"]
    return min(rooms)


def _bytes_in_use() -> int:
    memory.return_freed_heap()
    in_use = memory.resident_bytes()
    # Resident memory misses the buffers that other models have yet to touch, and all that they hold on the GPU.
    for plan in _committed:
        in_use += plan.needs.on_device(plan.context) if plan.needs.on_gpu else plan.needs.work_buffers(plan.context)
    return in_use + _untouched_shares(in_use)


def _untouched_shares(in_use: int) -> int:
    """Returns how much of the shares is not in use yet. Before the first model there is no telling, so all counts."""
    claimed = sum(share.size for share in committed_shares())
    return min(claimed, max(planned_bytes() - in_use, 0)) if _committed else claimed


def _mapped_weights() -> int:
    return sum(plan.needs.weights + plan.needs.vision for plan in committed_plans() if plan.needs.mapped)


def _reported_rooms() -> dict[str, int]:
    """Returns the memory that the system and the cgroup say the process could still take."""
    # The models' mapped weights look available, but taking their place would have them read from disk for each token.
    mapped = _mapped_weights()
    rooms = {_AVAILABLE: memory.available_bytes() - mapped - LEFT_FOR_SYSTEM}
    room = memory.cgroup_available_bytes()
    if room is not None:
        rooms[_CGROUP] = room - mapped
    return rooms


def _system_rooms(wanted: int) -> dict[str, int]:
    """Returns the memory that the process could still take, under the system's limit and under its cgroup's.

    With an integrated GPU both reports are off. The driver's pool is measured if they leave less than `wanted`.
    """
    reported = _reported_rooms()
    gpu = integrated_gpu_in_use()
    if not gpu:
        return reported
    held = sum(plan.needs.on_device(plan.context) for plan in committed_plans() if plan.needs.on_gpu)
    charged = gpu_memory.charged_bytes() if _CGROUP in reported else 0

    def with_pool(pooled: int) -> dict[str, int]:
        # Whichever of them the driver has charged, what the models hold counts against a limit and the pool does not.
        corrections = {_AVAILABLE: pooled, _CGROUP: min(charged, held + pooled) - held}
        return {name: room + corrections[name] for name, room in reported.items()}

    room = min(with_pool(0).values())
    if wanted <= max(room, 0):
        return with_pool(0)
    helpful = min(wanted, *with_pool(wanted - room).values()) - room
    pooled = gpu_memory.measure_pool(gpu, helpful) if helpful > 0 else 0
    rooms = with_pool(pooled)
    if pooled < helpful:
        _last_shortage.room = min(rooms.values())
        _last_shortage.expires = time.monotonic() + _SHORTAGE_SECONDS
    return rooms


def _budgets(in_use: int, limit: int | None, gpu_free: int | None, wanted: int) -> list[Budget]:
    """Returns every limit that applies to a model of `wanted` bytes, smallest first."""

    def on_host(needs: Needs, context: int) -> int:
        return needs.total(context) if gpu_free is None else needs.runtime

    promised = _untouched_shares(memory.resident_bytes())
    budgets = [Budget(name, room - promised, on_host) for name, room in _system_rooms(wanted + promised).items()]
    if gpu_free is not None:
        budgets.append(Budget("the GPU's free memory", gpu_free, Needs.on_device))
    if limit is not None:
        budgets.append(Budget("memory_limit", limit, lambda needs, context: in_use + needs.total(context)))
    return sorted(budgets, key=lambda budget: budget.size)


def _longest(needs: Needs, longest: int, shortest: int, budgets: list[Budget]) -> int | None:
    """Returns the longest context in that range that fits, or None if none does."""

    def too_long(context: int) -> bool:
        return Plan(needs, context, 0, budgets).exceeded() is not None

    if not too_long(longest):
        return longest
    lengths = range(round_up(shortest, CONTEXT_STEP), longest, CONTEXT_STEP)
    fitting = bisect.bisect_left(lengths, True, key=too_long)
    return lengths[fitting - 1] if fitting else None


def _refusal(plan: Plan, wanted_context: int, alternatives: Mapping[str, Needs]) -> DoesNotFit:
    """Explains why a plan does not fit, and lists the settings with which the model would."""
    budget = plan.exceeded()
    assert budget
    # The process is never quite the same size twice, and advice that then fails is worse than none.
    cautious = [replace(each, size=each.size - _SLACK) for each in plan.budgets]
    settings = {"": plan.needs} | {f"{setting} with ": needs for setting, needs in alternatives.items()}
    advice = []
    for setting, needs in settings.items():
        if length := _longest(needs, wanted_context, CONTEXT_STEP, cautious):
            advice.append(f"{setting}max_context_len={length}")
    missing = budget.counts(plan.needs, plan.context) - budget.size
    if budget.name == "memory_limit":
        advice.append(f"memory_limit={round_up(plan.peak + _SLACK, 10**7) // 10**6}MB")
    else:
        advice.append(f"{megabytes(missing + _SLACK)} more free memory")
    problem = f"{plan.name} needs {megabytes(missing)} more than {budget.name} ({megabytes(max(budget.size, 0))})."
    fixes = ["It would fit with any of:", *(f"  {line}" for line in advice), "Or choose a smaller model."]
    if budget.name == _AVAILABLE and (find_board() or integrated_gpu_in_use()):
        fixes.append(f"If a GPU program has just stopped, its driver may still hold memory. To free it: {DROP_CACHES}")
    return DoesNotFit("\n".join([problem, plan.table(), *fixes]))


def make_plan(
    name: str,
    needs: Needs,
    context: int,
    *,
    may_shorten: bool,
    limit: int | None = None,
    gpu_free: int | None = None,
    alternatives: Callable[[], Mapping[str, Needs]] = dict,
) -> Plan:
    """Returns a plan with the longest context that fits, up to `context`, or raises DoesNotFit.

    `gpu_free` is for a GPU with memory of its own. `alternatives` names other settings, for a refusal to suggest.
    """
    in_use = _bytes_in_use()
    budgets = _budgets(in_use, limit, gpu_free, needs.total(context))
    shortest = min(SHORTEST_CHOSEN, context) if may_shorten else context
    if fitting := _longest(needs, context, shortest, budgets):
        return Plan(needs, fitting, in_use, budgets, name)
    estimates = {share: share.size for share in committed_shares() if share.is_estimate}
    if not estimates:
        raise _refusal(Plan(needs, shortest, in_use, budgets, name), context, alternatives())
    for share in estimates:
        share.resize(0)
    try:  # The shortest context leaves the most for what their owners turn out to need.
        return make_plan(
            name, needs, shortest, may_shorten=False, limit=limit, gpu_free=gpu_free, alternatives=alternatives
        )
    except DoesNotFit:
        for share, size in estimates.items():
            share.resize(size)
        raise
