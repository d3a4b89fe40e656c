"""The log-mel front end in TensorFlow, which only calling it imports."""

from typing import Any

from ..log_mel import POWER_OFFSET, LogMel, filter_bank, hann_window


class TensorLogMel(LogMel):
    def __call__(self, audio: Any, lengths: Any = None) -> Any:
        """For a batch: `[batch, samples]` or `[batch, samples, channels]`.

        Returns float32 `[batch, frames, bins]`. Given each clip's length in samples, the frames
        past its end are 0, as the reader pads them.
        """
        import tensorflow as tf

        mono = tf.cast(audio, tf.float32)
        if mono.shape.rank not in (2, 3):
            raise ValueError(
                f"Audio must be [batch, samples] or [batch, samples, channels], not {mono.shape}. "
                "For one clip, pass audio[None]."
            )
        samples = mono.shape[1]
        if mono.shape.rank == 3:
            mono = tf.reduce_mean(mono, axis=2)
        if lengths is not None:
            mono *= tf.sequence_mask(lengths, tf.shape(mono)[1], tf.float32)
        mono = tf.pad(mono, [[0, 0], [0, tf.maximum(0, self.frame_samples - tf.shape(mono)[1])]])

        frames = tf.signal.frame(mono, self.frame_samples, self.hop_samples)
        spectra = tf.signal.rfft(frames * hann_window(self.frame_samples), [self.fft_samples])
        power = tf.square(tf.math.real(spectra)) + tf.square(tf.math.imag(spectra))
        mel = tf.math.log(tf.matmul(power, filter_bank(self)) + POWER_OFFSET)
        if lengths is not None:
            mel *= tf.sequence_mask(self.lengths(lengths), tf.shape(mel)[1], tf.float32)[..., None]
        mel.set_shape([mono.shape[0], samples and self.frame_count(samples), self.bins])
        return mel

    def lengths(self, samples: Any) -> Any:
        """`frame_count` for a tensor of lengths."""
        import tensorflow as tf

        beyond_first = tf.nn.relu(tf.convert_to_tensor(samples) - self.frame_samples)
        return 1 + beyond_first // self.hop_samples
