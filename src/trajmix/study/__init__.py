"""Monte Carlo studies: draw data from a known population, fit models, and measure what they recover."""

from trajmix.study.design import Design, bundled, load
from trajmix.study.faults import DesignError
from trajmix.study.population import Population
from trajmix.study.results import Results
from trajmix.study.runner import run

__all__ = ["Design", "DesignError", "Population", "Results", "bundled", "load", "run"]
