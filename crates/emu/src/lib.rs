//! Loads AMD GPU code objects and executes their waves.
