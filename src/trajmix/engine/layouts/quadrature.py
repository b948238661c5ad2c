"""Observations that are independent given a subject's random effects, which are integrated out numerically."""

from math import isqrt

import numpy as np

from trajmix.arrays import Array, Index
from trajmix.covariance.random_effects import RandomEffects
from trajmix.engine.integral import Integral, Integrand, Rule
from trajmix.engine.layout import Absorb, Want
from trajmix.engine.layouts.rows import Rows, RowsPass, Run
from trajmix.engine.observations import Observations
from trajmix.engine.points import Standardisation
from trajmix.families.family import Pointwise


class Quadrature(Rows):
    def __init__(
        self,
        family: Pointwise,
        standardisation: Standardisation,
        observations: Observations,
        random: RandomEffects,
        rule: Rule,
    ) -> None:
        # Finding the modes takes a few values a row and the nodes take many, so tiles are sized in between.
        super().__init__(family, standardisation, observations, load=isqrt(len(rule.log_weights)))
        self.random, self.rule = random, rule
        self.columns = slice(-len(random.parts), None)
        self.unit = float(standardisation.unit[0])

    def loading(self, natural: Array, design: Array) -> Array:
        """L'z, (q, K, b, rows), for a design (q, rows)."""
        return np.einsum("kbij,ir->jkbr", self.random.root(natural[..., self.columns]), design)

    def integral(self, run: Run, natural: Array) -> Integral:
        integrand = Integrand(run, run.points.linear(natural), self.loading(natural, run.random), self.unit)
        return Integral(integrand, self.rule)

    def begin(self, local: Array, owner: Index, want: Want) -> "QuadraturePass":
        return QuadraturePass(self, local, owner, want)


class QuadraturePass(RowsPass):
    layout: Quadrature

    def evaluate(self, run: Run, natural: Array, batch: slice) -> tuple[Array, Absorb]:
        random, columns = self.layout.random, self.layout.columns
        integral = self.layout.integral(run, natural)

        def absorb(posterior: Array) -> None:
            weight, gradient = run.by_row(posterior), self.tally.gradient[:, batch]
            by_predictor, by_loading = integral.derivatives()
            run.points.pull(gradient, [weight * slope for slope in by_predictor])
            by_root = np.einsum("jkbr,ir->kbij", weight * by_loading, run.random)
            gradient[..., columns] += (random.root_slopes(natural[..., columns]) * by_root[:, :, None]).sum((-1, -2))
            if self.tally.information is not None:
                self._inform(self.tally.information[:, batch], integral, posterior, natural[..., columns])

        return integral.value, absorb

    def _inform(self, information: Array, integral: Integral, posterior: Array, theta: Array) -> None:
        """The information of the linear mixed model that matches each subject's at the mode."""
        integrand, run = integral.integrand, integral.integrand.run
        by_pair = integral.at_mode.weights()
        run.points.pull_information(information, by_pair, run.by_row(posterior))
        weight = np.broadcast_to(by_pair[0, 0], integral.centre.shape)
        root = integrand.spread(weight)

        def explained(design: Array) -> Array:
            """(K, b, f, q, subjects): its square is what the random effects take of the design's information."""
            cross = run.by_subject(design[None] * (integrand.loading * weight)[:, :, :, None])
            return np.einsum("ikbfn,ijkbn->kbfjn", cross, root)

        columns, design = run.points.predictors[0]
        taken = (explained(design) * np.sqrt(posterior)[:, :, None, None]).reshape(
            *theta.shape[:2], design.shape[1], -1
        )
        information[..., columns, columns] -= taken @ taken.mT
        taken, z = explained(run.random[None]), run.random
        precision = run.by_subject(weight[:, :, None, None] * (z[:, None] * z))  # Z' V^-1 Z
        precision -= np.einsum("kbfjn,kbgjn->kbfgn", taken, taken)
        pairs = np.einsum("kbefn,kbghn->kbefgh", precision * posterior[:, :, None, None], precision)
        slopes, own = self.layout.random.slopes(theta), self.layout.columns
        information[..., own, own] += 0.5 * np.einsum("kbefgh,kbsfg,kbthe->kbst", pairs, slopes, slopes)
        # At L = 0 that vanishes, though the likelihood is still curved in L.
        floor = 0.1 * np.einsum("kbffn,kbn->kb", precision, posterior) / len(z)
        lengths = (self.layout.random.root_slopes(theta) ** 2).sum(axis=(-1, -2))
        information[..., own, own] += (floor[..., None] * lengths)[..., None] * np.eye(theta.shape[-1])
