"""What a learned Bayes net records about the fit of its tables."""

from dataclasses import dataclass

from .. import display


@dataclass(frozen=True)
class FitReport:
    """How a network's tables were learned.

    Attributes:
        objective: the log-likelihood plus the log prior, in nats, at each iteration of the best
            run of EM. It never falls. Complete data takes one iteration.
        converged: whether that run stopped because it had ceased to improve.
        restarts: the final objective of every run.
        hidden: the variables that no row shows.
    """

    objective: tuple[float, ...]
    converged: bool
    restarts: tuple[float, ...]
    hidden: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        """The iterations of the best run."""
        return len(self.objective)

    def _repr_html_(self) -> str:
        facts = {
            "log-likelihood plus log prior": self.objective[-1],
            "iterations": self.iterations,
            "converged": self.converged,
            "runs of EM": len(self.restarts),
            "hidden variables": display.listed(self.hidden) or None,
        }
        return display.summary("FitReport", display.facts(facts))
