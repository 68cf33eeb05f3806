//! AMD GPU targets and instructions: decode, encode, print and analyse.
