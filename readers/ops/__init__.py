"""Operations on media, each defined once. `table` lists those of augmentation."""
