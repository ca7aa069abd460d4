"""Why an export holds no proposal, and what would help."""

from tagprop.query.proposals import Proposals


def explain_silence(proposals: Proposals) -> str:
    if not (n_images := proposals.n_wanted()):
        return (
            "No tag is proposed, as every image is a training image or is marked as done. "
            "--include-tagged gives the tags that they may lack."
        )
    if not proposals.min_precision:
        return "No tag is proposed, as the images have their best tags already, or you have rejected those."
    subject = "None of the tags that you asked for" if proposals.only_tags else "No tag"
    return (
        f"{subject} reaches a probability of {proposals.min_precision:g} on any image that lacks it "
        f"(images looked at: {n_images:,}). {_remedy(proposals)} "
        "`--top 5 --min-precision 0` gives each image's best tags, however unlikely."
    )


def _remedy(proposals: Proposals) -> str:
    if not any(
        descriptor.distance == "cosine" for descriptor in proposals.head.snapshot.manifest.descriptors
    ):
        return "A run with `--descriptors fast` would help most, as it needs far fewer tagged images."
    if proposals.scorer.basis() in ("guess", "incomplete tags"):
        return "The probabilities are not measured yet: answering `tagprop checks` would help most."
    return "More examples would help most: tag some more images, or answer `tagprop questions TAG`."
