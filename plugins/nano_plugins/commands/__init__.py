"""The commands and the doctor's checks that need cameras or nodes."""
