"""A reader for each kind of picture file. Each knows from the header alone what decoding will take."""
