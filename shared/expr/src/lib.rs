//! References, jq and JavaScript, and the limits that they run under.
