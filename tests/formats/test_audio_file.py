import io
import wave
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from vocoder.errors import VocoderError
from vocoder.formats import wav
from vocoder.formats.audio_file import open_audio, stream_audio, write_audio
from vocoder.formats.own_files import is_whole, stored_fingerprint
from vocoder.formats.wav import AudioFormat

MONO = AudioFormat(22050)
NOISE = np.random.default_rng(0).uniform(-0.9, 0.9, (5001, 3)).astype(np.float32)
STEPS = {"pcm16": 2**-15, "pcm24": 2**-23, "float": 0}
FORMATS = [(".wav", "pcm16"), (".wav", "pcm24"), (".WAV", "float"), (".flac", "pcm16"), (".flac", "pcm24")]


def write(path, samples, form=MONO, **options):
    with write_audio(path, form, **options) as writer:
        for block in np.split(samples, [2, 2, 700]):
            writer.write(block)
    return writer


@pytest.mark.parametrize(("suffix", "subtype"), FORMATS)
@pytest.mark.parametrize("channels", [1, 3])
def test_round_trip(tmp_path, suffix, subtype, channels):
    path = tmp_path / f"prise [é]{suffix}"
    samples = np.asfortranarray(NOISE[:, :channels])
    writer = write(path, samples, AudioFormat(24000, channels, subtype), fingerprint="f00d")
    audio = open_audio(path)
    assert (audio.sample_rate, audio.channels) == (24000, channels)
    assert audio.estimated_samples == pytest.approx(5001, rel=0.02)
    assert np.abs(np.concatenate(list(audio.blocks(999))) - samples).max() <= STEPS[subtype] / 2
    assert (writer.samples, writer.clipped, stored_fingerprint(path)) == (5001, 0, "f00d")


@pytest.mark.parametrize(("suffix", "subtype"), FORMATS)
def test_full_scale_never_wraps(tmp_path, suffix, subtype):
    samples = np.array([1, -1, 1.5, -3e38, 0.5], np.float32)
    writer = write(tmp_path / f"a{suffix}", samples, AudioFormat(8000, 1, subtype))
    top = 1 - STEPS[subtype]
    expected = (samples.tolist(), 0) if subtype == "float" else ([top, -1, top, -1, 0.5], 2)
    assert (soundfile.read(tmp_path / f"a{suffix}")[0].tolist(), writer.clipped) == expected


def test_the_standard_library_reads_our_wav(tmp_path):
    write(tmp_path / "a.wav", np.array([1, -0.5]), fingerprint="odd")
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert np.frombuffer(file.readframes(9), np.int16).tolist() == [32767, -16384]


def test_past_the_riff_limit_the_file_is_rf64(tmp_path, monkeypatch):
    assert wav.file_header(MONO, (1 << 32) - 100, "")[:4] == b"RIFF"
    assert wav.file_header(MONO, (1 << 32) - 50, "")[:4] == b"RF64"
    monkeypatch.setattr(wav, "MAX_RIFF_BYTES", 1000)
    path = tmp_path / "a.wav"
    write(path, NOISE, AudioFormat(8000, 3, "float"), fingerprint="f00d")
    assert (soundfile.info(path).format, stored_fingerprint(path)) == ("RF64", "f00d") and is_whole(path)
    np.testing.assert_array_equal(soundfile.read(path)[0], NOISE)


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_non_finite_samples_leave_no_file(tmp_path, suffix):
    with pytest.raises(VocoderError, match="sample 5001 is NaN or infinite"):
        write(tmp_path / f"a{suffix}", np.append(NOISE[:, 0], np.nan))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_a_disk_that_fills_at_any_point_harms_nothing(tmp_path, full_disk, suffix):
    path = tmp_path / f"a{suffix}"
    write(path, NOISE[:, 0])
    before = path.read_bytes()
    for size in [*range(0, len(before), 500), len(before) - 1]:
        with pytest.raises(VocoderError, match="cannot be written"), full_disk(size):
            write(path, NOISE[:, 0], overwrite=True)
        assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize(
    ("name", "form", "message"),
    [
        ("a.mp3", MONO, ".wav or .flac"),
        ("a.flac", AudioFormat(8000, 1, "float"), "pcm24"),
        ("a.flac", AudioFormat(8000, 9), "8 channels"),
    ],
)
def test_impossible_outputs_are_refused(tmp_path, name, form, message):
    with pytest.raises(VocoderError, match=message):
        write(tmp_path / name, NOISE, form)


def test_only_wav_can_be_empty(tmp_path):
    write(tmp_path / "a.wav", NOISE[:0, 0])
    assert not list(open_audio(tmp_path / "a.wav").blocks())
    with pytest.raises(VocoderError, match="no samples"):
        write(tmp_path / "a.flac", NOISE[:0, 0])


@pytest.mark.parametrize("subtype", STEPS)
def test_streams_hold_the_samples_as_soon_as_they_are_written(subtype):
    form = AudioFormat(8000, 3, subtype)
    framed, raw = io.BytesIO(), io.BytesIO()
    pipes = [io.BufferedWriter(framed), io.BufferedWriter(raw)]
    stream_audio(pipes[0], form).write(NOISE[:8])
    stream_audio(pipes[1], form, raw=True).write(NOISE[:8])
    samples, rate = soundfile.read(io.BytesIO(framed.getvalue()))
    assert rate == 8000 and np.abs(samples - NOISE[:8]).max() <= STEPS[subtype] / 2
    assert raw.getvalue() == framed.getvalue()[-8 * form.frame_bytes :]


def test_other_peoples_files(tmp_path):
    tone = np.sin(np.arange(80_000) / 10) / 2
    soundfile.write(tmp_path / "a.ogg", tone, 8000)
    assert np.abs(np.concatenate(list(open_audio(tmp_path / "a.ogg").blocks(999)))[:, 0] - tone).max() < 0.05
    (tmp_path / "b.wav").write_text("not audio")
    with pytest.raises(VocoderError, match=r"b\.wav: it cannot be read as audio"):
        open_audio(tmp_path / "b.wav")
    assert [stored_fingerprint(tmp_path / name) for name in ("a.ogg", "b.wav", "absent.wav")] == [None] * 3


def encoded(container, codec, samples, rate=48_000):
    """As written to a pipe, where an encoder cannot go back to state the length."""
    chunks = []
    pipe = SimpleNamespace(write=lambda content: chunks.append(bytes(content)))
    options = {"movflags": "frag_keyframe+empty_moov"} if container == "mp4" else {}
    with av.open(pipe, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return b"".join(chunks)


@pytest.mark.parametrize(
    ("container", "codec", "parts"),
    [
        ("mp3", "mp3", 1),
        ("flac", "flac", 1),
        ("mp4", "aac", 1),
        ("webm", "libopus", 1),
        ("ogg", "libopus", 2),
    ],
)
def test_audio_with_no_stated_length_is_read_whole(tmp_path, container, codec, parts):
    tone = np.sin(np.arange(150_000, dtype=np.float32) / 10) / 2
    (path := tmp_path / "a").write_bytes(b"".join(encoded(container, codec, tone) for _ in range(parts)))
    samples = np.concatenate(list(open_audio(path).blocks()))
    assert 0 <= len(samples) - parts * len(tone) < 2500  # the encoder's delay and its last frame
    assert samples[-9000:-3000].std() == pytest.approx(tone.std(), rel=0.1)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("b.wav", NOISE, 8000)
    (tmp_path / "a.mp3").write_text("ffconcat version 1.0\nfile b.wav\n")
    with pytest.raises(VocoderError, match="cannot be read as audio"):
        list(open_audio(tmp_path / "a.mp3").blocks())


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 16_000, 1) as file:
        file.title = "cafE"
        file.write(np.zeros(5000))
    path.write_bytes(path.read_bytes().replace(b"cafE", "café".encode("latin-1")))
    assert sum(map(len, open_audio(path).blocks())) == 5000
