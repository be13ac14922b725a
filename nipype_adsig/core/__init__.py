"""The small types that carry what varies between studies."""
