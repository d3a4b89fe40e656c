"""Operations on media, each defined once for NumPy and TensorFlow."""
