import pytest
import torch
from support.batches import mixed_batch

from harken.events import Checked
from harken.networks.encoders.beats import KaldiFrontEnd
from harken.networks.encoders.passt import PasstFrontEnd
from harken.networks.encoders.whisper import WhisperFrontEnd
from harken.training.objectives import augment
from harken.training.recipe.augmentation import Augmentation

pytestmark = pytest.mark.slow

# After mixing, each row holds its clip's share of every clip.
IDENTITY = torch.eye(6).unsqueeze(2)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("spectra_per_frame", [1, 4])
def test_time_shift_moves_audio_labels_and_what_is_known_together(spectra_per_frame):
    def as_spectrogram(frames):
        """It spells out its own targets, so that any slip between the two shows."""
        return frames.mT.repeat_interleave(spectra_per_frame, dim=-1)

    frames = torch.rand(6, 100, 3)
    targets = mixed_batch().targets._replace(frames=frames, known=frames > 0.5)
    mel, shifted = augment.time_shift(as_spectrogram(frames), targets, 9, 2, spectra_per_frame)
    assert torch.equal(mel, as_spectrogram(shifted.frames))
    assert torch.equal(shifted.known, shifted.frames > 0.5)
    assert not torch.equal(shifted.frames, frames)


def test_mixup_blends_audio_and_labels_alike_and_only_within_a_kind():
    targets = mixed_batch().targets
    same_kind = torch.block_diag(torch.ones(2, 2), torch.ones(2, 2), torch.eye(2)).bool()
    ever_blended = torch.zeros_like(same_kind)
    for _ in range(10):
        mel, mixed = augment.mixup(IDENTITY, targets, (2.0, 2.0))
        shares = mel[:, :, 0]
        expected = torch.einsum("ij,jtc->itc", shares, targets.frames)
        torch.testing.assert_close(mixed.frames, expected)
        torch.testing.assert_close(mixed.tags, shares @ targets.tags)
        ever_blended |= shares > 0
    assert torch.equal(ever_blended, same_kind)


def test_mixup_leaves_partly_labelled_examples_alone():
    targets = mixed_batch(checked=(Checked(0, 1),)).targets
    for _ in range(10):
        assert torch.equal(augment.mixup(IDENTITY, targets, (2.0, 2.0))[0][:2], IDENTITY[:2])


@pytest.mark.parametrize(
    "front_end", [PasstFrontEnd(normalise_peak=False), WhisperFrontEnd(), KaldiFrontEnd()]
)
def test_filter_augment_is_in_true_decibels(front_end):
    noise = 10 * torch.randn(1, 16_000)
    boosted = augment.distort(Augmentation(filter_decibels=(20, 20)), front_end(noise), front_end)
    assert (boosted - front_end(10 * noise)).abs().median() < 1e-5


def test_filter_augment_has_two_to_four_steps_of_at_least_four_bands():
    widths = []
    for _ in range(200):
        gains = augment.filter_gains(1, 128, (-6, 6))
        widths.append(gains.unique_consecutive(return_counts=True)[1])
    assert {len(steps) for steps in widths} == {2, 3, 4}
    assert torch.cat(widths).min() == 4


@pytest.mark.parametrize(
    ("setting", "axis", "most"), [("band_masks", 2, 16), ("time_masks", 1, 20)]
)
def test_masks_flatten_whole_bands_or_moments_to_the_background(setting, axis, most):
    mel = torch.randn(20, 64, 400)
    masked = augment.distort(Augmentation(**{setting: 2}), mel, WhisperFrontEnd())
    flattened = masked == mel.median(dim=2, keepdim=True).values
    assert (flattened | (masked == mel)).all()
    widths = flattened.all(dim=axis).sum(dim=1)
    assert widths.max() <= most
    assert len(widths.unique()) > 3


def test_frequency_warp_moves_bands_by_no_more_than_its_limit():
    bands = torch.arange(128.0).view(1, -1, 1)
    moves = torch.stack([augment.frequency_warp(bands, 0.03) - bands for _ in range(50)]).abs()
    assert 3 < moves.max() <= 128 * 0.03
