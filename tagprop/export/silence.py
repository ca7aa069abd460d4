"""Why an export holds no proposal, and what would help."""

from tagprop.query.proposals.table import Proposals
from tagprop.query.status.advice import next_step


def explain_silence(proposals: Proposals) -> str:
    if not (n_images := proposals.n_wanted()):
        return (
            "No tag is proposed, as every image is a training image or is marked as done. "
            "--include-tagged gives the tags that they may lack."
        )
    if not proposals.min_precision:
        return "No tag is proposed, as the images have their best tags already, or you have rejected those."
    subject = "None of the tags that you asked for" if proposals.only_tags else "No tag"
    advice = next_step(proposals.scorer, len(proposals.scorer.answered_checks), has_proposals=False).advice
    return (
        f"{subject} reaches a probability of {proposals.min_precision:g} on any image that lacks it "
        f"(images looked at: {n_images:,}). `--top 5 --min-precision 0` gives each image's best tags, "
        f"however unlikely. What would help most: {advice}"
    )
