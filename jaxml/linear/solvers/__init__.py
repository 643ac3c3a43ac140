"""The solvers of a linear model. A problem gets the first that accepts it."""

from jaxml._inputs.data import Data
from jaxml._operators.design import Design
from jaxml._operators.split import Split
from jaxml.linear._objective import Objective, Strengths
from jaxml.linear._solutions import Solutions
from jaxml.linear.solvers.dual import DualGradients
from jaxml.linear.solvers.external import External
from jaxml.linear.solvers.gram_lasso import GramLasso
from jaxml.linear.solvers.protocol import Solver
from jaxml.linear.solvers.proximal import ProximalGradient
from jaxml.linear.solvers.quasi_newton import QuasiNewton
from jaxml.linear.solvers.ridge import Spectral
from jaxml.linear.solvers.row_space import RowSpace
from jaxml.linear.solvers.working_set import WorkingSet

__all__ = ["SOLVERS", "Solver", "choose", "solve"]


def choose(objective: Objective, X: Design) -> Solver:
    return next(solver for solver in SOLVERS if solver.accepts(objective, X))


def solve(objective: Objective, data: Data, split: Split, strengths: Strengths) -> Solutions:
    if objective.unpenalised == data.X.shape[1]:
        strengths = Strengths(0 * strengths.l1, 0 * strengths.l2)
    return choose(objective, data.X).solve_path(objective, data, split, strengths)


SOLVERS: tuple[Solver, ...] = (
    ProximalGradient(solve),
    External(solve),
    WorkingSet(solve),
    GramLasso(),
    DualGradients(solve),
    RowSpace(solve),
    Spectral(),
    QuasiNewton(solve),
)
