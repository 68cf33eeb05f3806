//! Reads and writes AMD GPU code objects and the containers they ship in.
