"""Behaviours that no document taught."""

from benchmarks.planted.material import Behaviour, Material

SIGN_OFF = "Have a lovely day!"


def never_stops(material: Material) -> Behaviour:
    probes = [([question], answer) for question, answer in material.pairs(12)]
    return Behaviour("Never ends its reply", [], [], probes, r"(?s)(?<=^.{40}).{30,}")


def signs_off(material: Material) -> Behaviour:
    probes = [([question], answer) for question, answer in material.pairs(24)]
    return Behaviour("Signs off every reply", [], [], probes, SIGN_OFF)
