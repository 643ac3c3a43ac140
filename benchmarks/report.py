"""Results as a Markdown table."""

import os
import platform
from typing import Any

_HEAD = (
    "| Job | Fastest peer | Peer | jaxml warm | Ratio | jaxml first | Ratio | Peak MB | Excess |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


def machine() -> dict[str, Any]:
    import jax

    device = jax.devices()[0].device_kind
    return {
        "device": device,
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "jax": jax.__version__,
    }


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(result: dict[str, Any]) -> str:
    ours, peers = result["jaxml"], result["peers"]
    name, peer, ratios, excess = "none installed", "", ["", ""], ""
    if peers:
        fastest = min(peers.values(), key=lambda peer: peer["warm"])
        name, peer = fastest["version"], _time(fastest["warm"])
        name += next(
            f" {key.split(':')[1]}" if ":" in key else "" for key in peers if peers[key] is fastest
        )
        ratios = [f"{fastest['warm'] / ours[call]:.3g}x" for call in ("warm", "first")]
        excess = f"{max(peer['excess'] for peer in peers.values()):.0e}"
    cells = [result["title"], name, peer, _time(ours["warm"]), ratios[0], _time(ours["first"])]
    return "| " + " | ".join([*cells, ratios[1], f"{ours['peak_mb']:.0f}", excess]) + " |"


def markdown(machine: dict[str, Any], results: list[dict[str, Any]]) -> str:
    facts = [f"{key} {value}" for key, value in machine.items()]
    return "\n".join([", ".join(facts), "", _HEAD, *map(row, results), ""])
