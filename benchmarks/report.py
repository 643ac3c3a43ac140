"""Results as a Markdown table."""

import json
import subprocess
import sys
from typing import Any

HEAD = (
    "| Job | Fastest peer | Peer | jaxml warm | Ratio | jaxml first | Ratio | Peak MB | Excess "
    "| Of matmul |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


_NAMED = "sklearn_linear", "network", "searches"  # Their option names a method.


def machine() -> dict[str, Any]:
    """Measured in a process of its own, so that this one holds no accelerator memory."""
    command = [sys.executable, "-m", "benchmarks.machine"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(result: dict[str, Any], machine: dict[str, Any]) -> str:
    ours, peers = result["jaxml"], result["peers"]
    name, peer, ratios, excess = "none run", "", ["", ""], ""
    if peers:
        fastest = min(peers.values(), key=lambda peer: peer["warm"])
        name, peer = fastest["version"], duration(fastest["warm"])
        name += next(
            f" {key.split(':')[1]}" if key.startswith(_NAMED) else ""
            for key in peers
            if peers[key] is fastest
        )
        ratios = [f"{fastest['warm'] / ours[call]:.3g}x" for call in ("warm", "first")]
        excess = f"{max(peer['excess'] for peer in peers.values()):.0e}"
    cells = [
        result["title"],
        name,
        peer,
        duration(ours["warm"]),
        ratios[0],
        duration(ours["first"]),
    ]
    rate = (result["flops"] or 0) / ours["warm"] / 1e9 / machine["matmul GFLOP/s"]
    cells += [ratios[1], f"{ours['peak_mb']:.0f}", excess, f"{rate:.0%}" if rate else ""]
    return "| " + " | ".join(cells) + " |"


def markdown(machine: dict[str, Any], results: list[dict[str, Any]]) -> str:
    facts = [f"{key} {value}" for key, value in machine.items()]
    return "\n".join([", ".join(facts), "", HEAD, *(row(r, machine) for r in results), ""])
