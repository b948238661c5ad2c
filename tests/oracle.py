"""The plain dense mixture density, written from the formulas and a fit's reported parameters alone."""

import numpy as np
import pandas as pd
from formulaic import model_matrix
from scipy.special import log_softmax, logsumexp
from scipy.stats import multivariate_normal


def design(terms, data):
    matrix = model_matrix(terms, data)
    return pd.DataFrame(np.asarray(matrix), data.index, [name.replace(" ", "") for name in matrix.columns])


def residual_covariance(model, value, time, wave, position):
    """`value` maps a reported name to its estimate; `wave` holds labels and `position` counts waves."""
    lag, gap = np.abs(np.subtract.outer(position, position)), np.abs(np.subtract.outer(time, time))
    same = np.eye(len(time), dtype=bool)
    match model.correlation:
        case "independent":
            correlation = 1.0 * same
        case "cs":
            correlation = np.where(same, 1, value["correlation"])
        case "ar1":
            correlation = value["correlation at lag 1"] ** lag
        case "toeplitz":
            correlation = np.array([[value[f"correlation at lag {d}"] if d else 1 for d in row] for row in lag])
        case "unstructured":
            correlation = np.array(
                [
                    [value[f"correlation of {min(a, b):g} and {max(a, b):g}"] if a != b else 1 for a in wave]
                    for b in wave
                ]
            )
        case "exponential":
            correlation = np.exp(-value["decay rate"] * gap)
        case "brownian":
            correlation = np.minimum.outer(time, time)
    name = (
        ("process" if model.nugget else "residual") + " variance" + " per unit time" * (model.correlation == "brownian")
    )
    sd = np.sqrt([value[f"{name} at {one:g}" if model.variance == "by_time" else name] for one in wave])
    return np.outer(sd, sd) * correlation + (value["nugget variance"] * same if model.nugget else 0)


def random_covariance(names, value):
    def entry(a, b):
        if a == b:
            return value[f"variance of {a}"]
        return value.get(f"covariance of {a} and {b}", value.get(f"covariance of {b} and {a}", 0.0))

    return np.array([[entry(a, b) for a in names] for b in names])


def moments(model, parameters, data):
    """For each class, a list over subjects (sorted by id) of the outcomes' mean and covariance."""
    data = data.sort_values([model.id, model.time]).reset_index(drop=True)
    waves = data[model.wave or model.time]
    position = (waves if model.wave else waves.rank(method="dense")).to_numpy(int)
    random = design(model.random, data) if model.random else None
    found = []
    for number, (_, own) in enumerate(parameters[parameters["part"] != "membership"].groupby("class")):
        curve = own[own["part"].isin(["curve", "common"])]
        terms = design(model.curves[number % len(model.curves)] + (f" + {model.common}" if model.common else ""), data)
        mean = terms[curve["term"].str.replace(" ", "")].to_numpy() @ curve["estimate"].to_numpy()
        value, subjects = dict(zip(own["term"], own["estimate"], strict=True)), []
        for rows in data.groupby(model.id).indices.values():
            times = data[model.time].to_numpy(float)[rows]
            covariance = residual_covariance(model, value, times, waves.to_numpy()[rows], position[rows])
            if model.random:
                z = random.to_numpy()[rows]
                covariance = covariance + z @ random_covariance(list(random.columns), value) @ z.T
            subjects.append((mean[rows], covariance))
        found.append(subjects)
    return found


def joint(model, parameters, data):
    """log P(class, outcomes), subjects (sorted by id) by classes."""
    data = data.dropna(subset=[model.outcome]).sort_values([model.id, model.time])
    outcomes = [rows.to_numpy() for _, rows in data.groupby(model.id)[model.outcome]]
    density = np.array(
        [
            [
                multivariate_normal(mean, covariance).logpdf(y)
                for y, (mean, covariance) in zip(outcomes, own, strict=True)
            ]
            for own in moments(model, parameters, data)
        ]
    ).T
    covariates, odds = design(model.membership, data.groupby(model.id).first()), np.zeros_like(density)
    for row in parameters[parameters["part"] == "membership"].to_dict("records"):
        odds[:, row["class"] - 1] += row["estimate"] * covariates[row["term"]].to_numpy()
    return density + log_softmax(odds, axis=1)


def loglik(model, parameters, data):
    return logsumexp(joint(model, parameters, data), axis=1).sum()
