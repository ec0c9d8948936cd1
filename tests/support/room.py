"""A simulated room with a speaker, a microphone and a person, in which time passes only as the microphone is read."""

import threading

import numpy as np
from scipy.signal import butter, fftconvolve, lfilter

from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.echo import echo_filter

_SINC_REACH = 16


def impulse_response(rng, reverberation, direct_to_reverberant_db):
    """Returns a direct path and a tail that falls by 60 dB in `reverberation` seconds. Their energy is 1."""
    times = np.arange(max(round(reverberation * SPEECH_RATE), 1)) / SPEECH_RATE
    response = np.zeros(len(times))
    if reverberation:
        tail = rng.standard_normal(len(times)) * 10 ** (-3 * times / reverberation) * (times > 0.002)
        response = tail / np.linalg.norm(tail) * 10 ** (-direct_to_reverberant_db / 20)
    response[0] = 1
    return response / np.linalg.norm(response)


def _mix_into(track, samples, start=0):
    track = np.pad(track, (0, max(start + len(samples) - len(track), 0)))
    track[start : start + len(samples)] += samples
    return track


def _take(track, count):
    """Returns a track's first samples, with silence for any that it lacks, and the rest of it."""
    return np.pad(track[:count], (0, max(count - len(track), 0))), track[count:]


class Room:
    """A `SoundOutput` whose sound comes back to a microphone.

    delay          The seconds from playing a sample to hearing it. It may be changed at any time.
    echo           As for `SoundInput`.
    gain           The echo's level over that of what is played. It may be changed at any time.
    reverberation  The seconds in which a sound falls by 60 dB.
    clarity_db     The energy of the speaker's direct sound over that of its reverberation.
    distortion     How hard the speaker saturates. At 1, a tone at half of full scale gets 2% of harmonics.
    drift_ppm      How much faster the microphone's clock runs than the speaker's.
    noise          The level of the background noise, as the root of its mean square.
    """

    def __init__(
        self,
        delay=0.1,
        *,
        echo="cancel",
        gain=0.5,
        reverberation=0.3,
        clarity_db=8.0,
        distortion=0.5,
        drift_ppm=0.0,
        noise=0.001,
        seed=0,
    ):
        self.delay = delay
        self.gain = gain
        self._distortion = distortion
        self._drift = drift_ppm * 1e-6
        self._noise = noise
        self._rng = np.random.default_rng(seed)
        small_speaker = butter(2, (150, 7000), "bandpass", fs=SPEECH_RATE)
        self._speaker_path = lfilter(
            *small_speaker, np.pad(impulse_response(self._rng, reverberation, clarity_db), (0, 256))
        )
        self._person_path = impulse_response(self._rng, reverberation, 6.0)
        self._filter = echo_filter(echo)
        self._lock = threading.Lock()
        self._queue = np.empty(0)
        self._played = 0
        self._now = 0
        self._air = np.empty(0)  # what the microphone will hear from now on
        self._emitted = np.zeros(SPEECH_RATE)  # the speaker's last second
        self.last_played_at = None
        """The audio time at which the speaker last played anything that was queued."""

    def play(self, sound):
        samples = sound.resampled(SPEECH_RATE).samples
        with self._lock:
            start = self._played + len(self._queue)
            self._queue = np.concatenate([self._queue, samples])
        return start / SPEECH_RATE

    def stop(self):
        with self._lock:
            self._queue = np.empty(0)

    @property
    def position(self):
        return self._played / SPEECH_RATE

    @property
    def queued(self):
        return len(self._queue) / SPEECH_RATE

    @property
    def time(self):
        """The seconds that have been read from the microphone."""
        return self._now / SPEECH_RATE

    def say(self, sound, after=0.0):
        """Has a person in the room start to say this, `after` seconds from now."""
        samples = fftconvolve(sound.resampled(SPEECH_RATE).samples, self._person_path)
        with self._lock:
            self._air = _mix_into(self._air, samples, round(after * SPEECH_RATE))

    def read(self, seconds):
        """Lets time pass, and returns what a `SoundInput` would."""
        return self._filter.process(*self.read_raw(seconds))

    def read_raw(self, seconds):
        """Lets time pass, and returns what the microphone heard and what the speaker played."""
        count = round(seconds * SPEECH_RATE)
        with self._lock:
            if from_queue := min(count, len(self._queue)):
                self._played += from_queue
                self.last_played_at = (self._now + from_queue) / SPEECH_RATE
            played, self._queue = _take(self._queue, count)
            arriving = self._arriving(played)
            if arriving.any():
                self._air = _mix_into(self._air, self.gain * fftconvolve(arriving, self._speaker_path))
            heard, self._air = _take(self._air, count)
            self._now += count
        heard = heard + self._noise * self._rng.standard_normal(count)
        return Sound(np.clip(heard, -1, 1)), Sound(played)

    def _arriving(self, played):
        """Returns the speaker's direct sound at the microphone: distorted, late, and on the microphone's clock."""
        emitted = np.tanh(self._distortion * played) / self._distortion if self._distortion else played
        history = np.concatenate([self._emitted, emitted])
        self._emitted = history[-SPEECH_RATE:]
        if not history.any():
            return np.zeros(len(played))
        steps = np.arange(len(played))
        places = SPEECH_RATE + steps - self.delay * SPEECH_RATE - self._drift * (self._now + steps)
        if not self._drift:
            return history[np.rint(places).astype(int)]
        neighbours = np.floor(places).astype(int)[:, None] + np.arange(1 - _SINC_REACH, _SINC_REACH + 1)
        distances = places[:, None] - neighbours
        weights = np.sinc(distances) * np.cos(np.pi * distances / (2 * _SINC_REACH)) ** 2
        return (history[neighbours] * weights).sum(axis=1)
