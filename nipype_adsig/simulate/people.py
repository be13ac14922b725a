"""Who is in a phantom cohort: diagnosis, demographics, site and the severity of the planted change."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# How far along the disease each class is, on average.
STAGES = {"CN": 0.0, "MCI": 0.5, "AD": 1.0}
# Severity in the average healthy person, its spread within a class, and what a decade of age adds.
HEALTHY_SEVERITY, SEVERITY_SD, SEVERITY_PER_DECADE = 0.3, 0.45, 0.08
MEAN_AGE = 73
HEALTHY_SCORE, SCORE_PER_SEVERITY, SCORE_SD = 12, 15, 3


@dataclass(frozen=True)
class Person:
    seed: int
    number: int
    diagnosis: str
    age: int
    sex: str
    education: int
    mmse: int
    site: int
    severity: float
    months: int | None = None  # Since entry, in a cohort with several visits.

    @property
    def participant_id(self) -> str:
        return f"sub-s{self.seed}p{self.number:04d}"

    @property
    def session_id(self) -> str:
        return "" if self.months is None else f"ses-M{self.months:03d}"

    def score(self, effect: float) -> float:
        """A test of impairment that follows the severity, and with no effect is noise."""
        noise = self.rng(f"score {self.months or 0}").normal(0, SCORE_SD)
        return round(HEALTHY_SCORE + min(effect, 1) * SCORE_PER_SEVERITY * max(self.severity, 0) + noise, 1)

    def rng(self, purpose: str) -> np.random.Generator:
        return _stream(self.seed, self.number, purpose)


def _stream(seed: int, number: int, purpose: str) -> np.random.Generator:
    """Random numbers that depend on nothing else: not on the diagnosis, nor on what was drawn before."""
    return np.random.default_rng([seed, number, zlib.crc32(purpose.encode())])


def draw_people(
    participants: int, effect: float, sites: int, seed: int, site_bias: float, classes: Sequence[str] = (*STAGES,)
) -> list[Person]:
    """Equal shares of the classes, in a random order."""
    diagnoses = _stream(seed, 0, "diagnosis").permutation(np.resize(list(classes), participants))
    return [
        draw_person(number, str(diagnosis), effect, sites, seed, site_bias)
        for number, diagnosis in enumerate(diagnoses, start=1)
    ]


def draw_person(number: int, diagnosis: str, effect: float, sites: int, seed: int, site_bias: float) -> Person:
    """The diagnosis acts through ``effect`` and ``site_bias`` alone."""
    rng = _stream(seed, number, "person")
    disease = effect * STAGES[diagnosis]
    age = int(np.clip(round(rng.normal(MEAN_AGE, 7)), 55, 92))
    sex = str(rng.choice(["F", "M"]))
    education = int(np.clip(round(rng.normal(15, 3)), 6, 22))
    mmse = int(np.clip(round(28 - 4.5 * disease + rng.normal(0, 2)), 0, 30))
    severity = rng.normal(HEALTHY_SEVERITY + disease, SEVERITY_SD) + SEVERITY_PER_DECADE * (age - MEAN_AGE) / 10
    # Each class has its own third of the row of sites; those not tied to it take the sites in turn.
    tied_site = int((list(STAGES).index(diagnosis) + rng.random()) / len(STAGES) * sites)
    site = tied_site if rng.random() < site_bias else (number - 1) % sites
    return Person(seed, number, diagnosis, age, sex, education, mmse, site + 1, severity)
