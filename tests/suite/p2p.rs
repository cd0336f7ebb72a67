//! Point-to-point communication (MPI 5.0, chapter 3). These hold on any transport and launcher.

use weft_tests::c_tests;

c_tests! {
    blocking: "p2p/blocking.c", 3;
}
