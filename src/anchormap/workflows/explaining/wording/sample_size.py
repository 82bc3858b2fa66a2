"""What is said of a cohort's size."""

from anchormap.catalogue.codes import Code
from anchormap.evaluation.sample_size import SampleSize
from anchormap.messages import Notice, count


def sample_size_sentence(size: SampleSize) -> str:
    had, parameters = count(size["events"], "event"), count(size["parameters"], "candidate parameter")
    if (needed := size["events_needed"]) is None:
        return f"Unseen rows show no signal, so nothing says that {had} can support a regression with {parameters}."
    return (
        f"With {had}, there are {'enough' if size['is_enough'] else 'too few'} for a regression with {parameters}: "
        f"Riley's criteria ask for about {needed:,}, at the held-out Cox-Snell R² of {size['r_squared']:.2g}."
    )


def sample_size_notices(size: SampleSize) -> list[Notice]:
    advice = "Another sample of this size may give one patient quite another risk. Offer fewer features, or more rows."
    return [] if size["is_enough"] else [Notice(Code.FEW_EVENTS, f"{sample_size_sentence(size)} {advice}")]
