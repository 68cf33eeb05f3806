//! The library through its public interface. The command's own tests cover containers and searches.

mod damage;
mod demangle;
mod descriptor;
mod exercise;
mod loaded;
mod uri;
