"""The first request for a classic method, which waits for a fit, and the other reads meanwhile."""

from collections.abc import Iterator

import httpx
import numpy as np

from benchmarks.http_api import reading_meanwhile
from benchmarks.rig import Figures, children_of, own_cpu_seconds, peak_megabytes
from benchmarks.scene import Scene

METHODS = ("svd", "item-knn", "user-knn", "pca")


def first_request(scene: Scene) -> Iterator[Figures]:
    """Each run has a new server on a new copy of the state. The last goes on to ask for all METHODS."""
    for run in scene.runs:
        with (
            scene.rig(with_state=True) as rig,
            httpx.Client(base_url=rig.url, timeout=900, trust_env=False) as http,
        ):
            rig.start("serve")
            [server] = rig.processes("serve")

            def seconds(method: str) -> float:
                answer = http.get("/v1/recommendations", params={"user_id": scene.users[0], "model": method})
                return answer.raise_for_status().elapsed.total_seconds()

            seconds("hybrid")
            own, total = own_cpu_seconds(server), rig.cpu("serve")
            with reading_meanwhile(rig.url, scene.users) as millis:
                waited = seconds(METHODS[0])
            yield {
                "classic_seconds": waited,
                "classic_cpu_seconds": rig.cpu("serve") - total,
                "classic_server_percent": 100 * (own_cpu_seconds(server) - own) / waited,
                "classic_reads_p99": float(np.percentile(millis, 99)),
                "classic_reads_max": max(millis),
                "classic_server_mb": rig.peak("serve"),
                "classic_mb": sum(map(peak_megabytes, children_of(server))),
            }
            if run == scene.runs[-1]:
                for method in METHODS[1:]:
                    seconds(method)
                yield {"classic_four_mb": sum(map(peak_megabytes, children_of(server)))}
