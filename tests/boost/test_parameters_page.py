"""The manual's page of parameters is drawn from their declarations.

To rewrite it: python -m tests.boost.test_parameters_page
"""

from dataclasses import fields
from pathlib import Path

from tabwise.boost import parameters

PAGE = Path(__file__).parents[2] / "docs" / "parameters.md"
OPENING = """# Parameters of the booster

`None` means unset, and [`preset`](boosting.md#presets) fills it in. The last column is what
`"plain"` makes of it; for `"auto"`, see [the automatic preset](automatic.md). This page is drawn
from `tabwise/boost/parameters.py`.
"""
SECTIONS = {
    "All boosters": parameters.BoostParameters,
    "BoostClassifier": parameters.ClassifierParameters,
    "BoostRegressor": parameters.RegressorParameters,
    "BoostRanker": parameters.RankerParameters,
}


def draw_page():
    lines, shown = [OPENING], set()
    for title, declarations in SECTIONS.items():
        lines += [f"## {title}\n", "| Name | Meaning | Takes | Plain |", "|---|---|---|---|"]
        for item in fields(declarations):
            rule, meaning, plain = (item.metadata[key] for key in ("rule", "meaning", "plain"))
            value = "" if plain is None or item.name == "preset" else f"`{plain!r}`"
            if item not in shown:
                lines.append(f"| `{item.name}` | {meaning} | {rule.words} | {value} |")
            shown.add(item)
        lines.append("")
    return "\n".join(lines)


def test_the_page_is_current():
    assert PAGE.read_text() == draw_page()


if __name__ == "__main__":
    PAGE.write_text(draw_page())
