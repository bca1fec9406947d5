//! One test for each way in which producers have been known to fail.
