//! Analyses and rewrites AMD GPU code objects.
