"""How to sample, as against what."""

from dataclasses import dataclass

from polytomy import machine
from polytomy.arguments import one_of, seed_number, whole_number
from polytomy.engine.devices import check_working
from polytomy.model import limits


@dataclass(frozen=True)
class Options:
    draws: int = 4000
    seed: int = 0
    device: str = "cpu"
    is_refit: bool = False  # whose draws serve only for a few means, and so may come from many brief chains

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", whole_number("draws", self.draws, 1, limits.DRAWS))
        object.__setattr__(self, "seed", seed_number(self.seed))
        check_working(one_of("device", self.device, ("cpu", "cuda")))
        machine.threads()  # a mistaken cap is told before any work
