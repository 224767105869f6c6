//! Tells you about every new version on npm, once, within seconds.
