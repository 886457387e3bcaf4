"""Pharmacology: a two-compartment model with doses as events, for a table of patients."""

import numpy as np
import pandas as pd
from scipy.linalg import expm


def objective(parameters, records):
    typical, effects = parameters["typical"], parameters["effects"]
    total = 0.5 * np.sum((effects / 0.3) ** 2)
    for patient in range(len(effects)):
        rows = records[records["patient"] == patient]
        weight = rows["weight"].iloc[0]
        clearance = typical["clearance"] * (weight / 70) ** 0.75 * np.exp(effects[patient, 0])
        volume = typical["volume"] * weight / 70 * np.exp(effects[patient, 1])
        ka, k12, k21 = (typical[name] for name in ["ka", "k12", "k21"])
        rates = np.array([[-ka, 0, 0], [ka, -clearance / volume - k12, k21], [0, k12, -k21]])
        amounts, now = np.zeros(3), 0
        for time, dose, level in zip(rows.time, rows.dose, rows.level):
            amounts, now = expm(rates * (time - now)) @ amounts, time
            if dose > 0:
                amounts[0] += dose
            elif not np.isnan(level):
                predicted = amounts[1] / volume
                variance = 0.01 + (0.2 * predicted) ** 2
                total += 0.5 * ((level - predicted) ** 2 / variance + np.log(variance))
    return total


def arguments():
    rng = np.random.default_rng(9)
    times = [0, 0.5, 1, 2, 4, 8, 12, 13, 16, 24]
    rows = [(p, 60.0 + 5 * p, t, 100 * (t in (0, 12)), rng.uniform(0.5, 3)) for p in range(6) for t in times]
    records = pd.DataFrame(rows, columns=["patient", "weight", "time", "dose", "level"])
    typical = {"clearance": 4.0, "volume": 30.0, "ka": 1.2, "k12": 0.3, "k21": 0.2}
    return {"typical": typical, "effects": rng.normal(0, 0.2, (6, 2))}, records
