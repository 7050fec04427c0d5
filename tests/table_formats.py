"""A small library, and a Hypothesis strategy for the file formats of its tables."""

import numpy as np
from hypothesis import strategies as st

SITES = "id,x,y,Fe,Ga,Pd\nA1,-1.5,0,80,12.5,7.5\nA2,0,0,50.5,24.5,25\nA10,1.5,2,40,10,50\n"
AXIS = np.linspace(30, 40, 21)
PATTERNS = np.random.default_rng(0).uniform(0, 3000, (3, 21)).round(2)


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@st.composite
def table_formats(draw):
    """Draw a function that converts CSV text to another separator, layout and encoding."""
    separator = draw(st.sampled_from([",", ";", "\t", "  ", ", "]))
    line_ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    decimal_separator = "." if "," in separator else draw(st.sampled_from(".,"))
    title, blank_rows = (
        draw(st.sampled_from([[], ["Wafer 12 of 2026", ""], ["# at 25°C"]])),
        draw(st.sampled_from([[], [""], [separator * 2]])),
    )
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    quote = draw(st.sampled_from(["", '"']))

    def format_table(text):
        rows = [
            separator.join(
                quote + cell.replace(".", decimal_separator) + quote for cell in line.split(",")
            )
            for line in text.splitlines()
        ]
        return line_ending.join([*title, *rows[:2], *blank_rows, *rows[2:], *blank_rows]), encoding

    return format_table
