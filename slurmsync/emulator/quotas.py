"""Compute's documented limits. The figure for a minute is that of an older page of Google's."""

from collections import Counter
from math import inf

from slurmsync.clock import Clock
from slurmsync.emulator.protocol import Refusal, Request

_UNIT = 10_000


class Quotas:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._minute = clock, 0
        self.a_minute: dict[str, float] = {"read": 1500, "write": 1500, "overhead": 750_000}
        self.in_flight: float = 500  # Operations of one type in a region, other than deletes.
        self.used = Counter[tuple[str, str]]()  # In this minute, by kind and region.
        self.refusals = 0

    def lift(self) -> None:
        self.a_minute, self.in_flight = dict.fromkeys(self.a_minute, inf), inf

    def charge(self, request: Request, kind: str, amount: int = 1) -> None:
        minute = int(self._clock.now() // 60)
        if minute != self._minute:
            self._minute = minute
            self.used = Counter()
        key = (kind, region_of(request))
        if self.used[key] + amount > self.a_minute[kind]:
            problem = f"Quota exceeded for quota metric '{kind}' and limit '{kind} per minute'."
            raise self._refusal(problem, "RATE_LIMIT_EXCEEDED")
        self.used[key] += amount

    def charge_filter(self, request: Request, discarded: int) -> None:
        if discarded > _UNIT:
            self.charge(request, "overhead", discarded // _UNIT * _UNIT)

    def admit(self, request: Request, running: int) -> None:
        if running >= self.in_flight and request.method != "compute.instances.delete":
            raise self._refusal("Rate Limit Exceeded", "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED")

    def _refusal(self, message: str, detail: str) -> Refusal:
        self.refusals += 1
        refusal = Refusal(403, "rateLimitExceeded", message)
        refusal.body["error"]["details"] = [{"reason": detail}]
        return refusal


def region_of(request: Request) -> str:
    return request.path.get("region") or request.path.get("zone", "").rpartition("-")[0] or "global"
