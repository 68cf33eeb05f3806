//! Outside judges and real files for the tests.
