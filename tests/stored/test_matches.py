"""The list of matches, which only other programs read."""

from pathlib import Path


def test_a_list_of_matches_keeps_its_form(command):
    assert command("frechet frechet/curves.csv --kind discrete --nearest 2 --within 4 --out again") == 0
    assert Path("again").read_bytes() == Path("frechet/matches.csv").read_bytes()
    assert Path("again").read_text().splitlines()[:2] == ["curve,rank,match,distance", "low,1,'=high,3.0"]
