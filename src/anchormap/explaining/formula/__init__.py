"""The Cox formula: its terms, a treatment's effect, and the calculator."""
