"""Cloud Logging and Cloud Monitoring, as far as they are written to."""

from datetime import datetime

from slurmsync.emulator.protocol import Json, Refusal, Request, Route

_MOST_SERIES, _CLOSEST_POINTS = 200, 5


class Logging:
    def __init__(self) -> None:
        self.entries: list[Json] = []

    def routes(self) -> dict[str, Route]:
        return {"logging.entries.write": Route("POST", "v2/entries:write", self._write)}

    def _write(self, request: Request) -> Json:
        """Queries show entries with the same insertId and timestamp as one."""
        known = {(each.get("insertId"), each.get("timestamp")) for each in self.entries}
        shared = {key: request.body[key] for key in ("logName", "resource")}
        for entry in () if request.body.get("dryRun") else request.body["entries"]:
            if (entry.get("insertId"), entry.get("timestamp")) not in known:
                self.entries.append(shared | entry)
        return {}


class Monitoring:
    def __init__(self) -> None:
        self.series: list[Json] = []  # Each with its one point.
        self._last: dict[str, float] = {}

    def routes(self) -> dict[str, Route]:
        route = Route("POST", "v3/projects/{projectsId}/timeSeries", self._create)
        return {"monitoring.projects.timeSeries.create": route}

    def _create(self, request: Request) -> Json:
        given = request.body["timeSeries"]
        if len(given) > _MOST_SERIES:
            raise Refusal(400, "invalid", "A maximum of 200 TimeSeries can be written at once.")
        refused = [each for each in given if not self._take(each)]
        if refused:
            raise Refusal(400, "invalid", "Points must be written in order, and 5 s apart.")
        return {}

    def _take(self, series: Json) -> bool:
        (point,) = series["points"]
        at = datetime.fromisoformat(point["interval"]["endTime"].replace("Z", "+00:00")).timestamp()
        key = repr((series["metric"], series["resource"]))
        if at < self._last.get(key, 0) + _CLOSEST_POINTS:
            return False
        self._last[key] = at
        self.series.append(series)
        return True
