//! Holds back weights that a node of an older release cannot read.

use rollcall_model::{Instance, Invalid, Weight};

use crate::NodeState;

/// Refuses a weight outside the usual range while any peer runs 0.3.1 or earlier. Such a node
/// ignores a frame that has one, and stops at a log entry that has one.
pub(crate) fn check(state: &NodeState, instance: &Instance) -> Result<(), Invalid> {
    match Weight::try_from(instance.weight()) {
        Err(out_of_range) if state.has_older_peer() => Err(out_of_range),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use rollcall_model::{InstanceSpec, Origin};

    use super::*;
    use crate::{Member, Report};

    #[test]
    fn an_unusual_weight_waits_until_all_peers_are_upgraded() {
        let address = "127.0.0.1".parse().unwrap();
        let state = NodeState::new(Origin { node: 1, run: 0 }, address);
        let verdicts = |peer: Report| {
            state.peers.send_replace(vec![Member::new("127.0.0.2".parse().unwrap(), peer)]);
            [1.0, 20_000.0].map(|weight| {
                let spec =
                    InstanceSpec { weight, ..InstanceSpec::at("127.0.0.2:80".parse().unwrap()) };
                check(&state, &spec.validate().unwrap())
            })
        };
        let older = Report { write_format: 0, ..state.report() };
        assert_eq!(verdicts(older), [Ok(()), Err(Invalid::Weight)]);
        assert_eq!(verdicts(state.report()), [Ok(()), Ok(())]);
    }
}
