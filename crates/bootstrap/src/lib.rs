//! Who a rank is and where its peers are.
