"""What the formats of annotated images share. Each format itself is in `formats/`."""
