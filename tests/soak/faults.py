"""Which faults strike one process's calls. A fault is counted where it takes effect."""

_COMMAND = {"failed command": 12, "truncated output": 8, "slow call": 6, "hang": 2, "kill": 0.5}
_EXCHANGE = {"dropped connection": 24, "garbled reply": 12, "slow call": 2, "hang": 1, "kill": 0.2}
_EXCHANGE |= {"trickling reply": 0.5, "slow batch": 3}
_WRITE = {"lost reply": 8, "kill after a write": 1}


class Faults:
    def __init__(self, world, rate=0.0, meanwhile=lambda: None, past=None):
        """`past` has the instances as they were a while ago, for a listing that lags."""
        self._world, self._random, self._rate = world, world.random, rate
        self.meanwhile, self._past = meanwhile, past

    def _draw(self, weights, share):
        if self._random.random() >= self._rate * share:
            return None
        return self._random.choices(list(weights), list(weights.values()))[0]

    def for_command(self, writes):
        return self._draw(_COMMAND | _WRITE if writes else _COMMAND, 0.7)

    def for_exchange(self, writes):
        return self._draw(_EXCHANGE | _WRITE if writes else _EXCHANGE, 0.6)

    def for_request(self):
        return self._draw({"rate limit": 1, "server error": 9}, 0.6)

    def for_file(self, grows):
        return self._draw({"full disk": 3, "kill": 1}, 0.1 if grows else 0.02)

    def distort(self, request):
        """Make a listing lag, and count the lasting faults that this request runs into."""
        world, compute = self._world, self._world.compute
        zone = request.path.get("zone") or request.path.get("locationsId")
        lists_zones = request.method.endswith("List")
        if zone in compute.unreachable or (lists_zones and compute.unreachable):
            world.strike("unreachable zone", request.method)
        elif request.method == "compute.instances.start" and zone in compute.start_errors:
            world.strike("stockout", request.method)
        if request.method != "compute.instances.aggregatedList" or "pageToken" in request.query:
            return
        compute.lagging = {}
        fault = self._draw({"lagging listing": 4, "partial listing": 1}, 1.5)
        if fault == "lagging listing":
            keys = sorted({*self._past, *compute.instances})
            stale = (key for key in keys if self._past.get(key) != compute.instances.get(key))
            compute.lagging = {key: self._past.get(key) for key in stale}
        elif fault and (running := world.our_vms("RUNNING")):
            compute.lagging = {compute.key(self._random.choice(running)): None}
        if compute.lagging:
            world.strike(fault, " ".join(key.rpartition("/")[2] for key in compute.lagging))
