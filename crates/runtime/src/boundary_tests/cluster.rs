//! A host that is both lead and worker of a run, and holds up its steps or lies about its packets.

use sealstone_protocol::Span;
use sealstone_protocol::client::ClientRequest;
use sealstone_protocol::cluster::{Role, Schedule, Ticket};

use super::Subject;
use super::agreements::{DAY_MICROS, agree, usual};
use super::relay::{ANALYST, Host, OWNER};

/// A host, and the ticket of a run of one task.
fn start(subject: &Subject) -> (Host, Ticket) {
    let host = Host::start(subject);
    let grant = host.grant_with(|grant| {
        agree(&mut grant.policy);
        grant.policy.role = Role::Lead { small_rows: 10 };
    });
    host.connect(0, OWNER).request(&grant).unwrap();
    let ClientRequest::Query(query) = usual() else { unreachable!() };
    let schedule = host.connect(1, ANALYST).request(&ClientRequest::Distribute(query, 1)).unwrap();
    let Schedule { ticket, stages } = postcard::from_bytes(&schedule).unwrap();
    assert_eq!(stages.len(), 2);
    (host, ticket)
}

fn run_task(host: &Host, ticket: &Ticket) -> Result<Vec<Vec<u8>>, String> {
    let mut executor = host.connect(2, &[7; 32]);
    executor.request(&ClientRequest::Task { ticket: ticket.clone(), stage: 0, task: 0 })?;
    Ok(executor.packets)
}

fn collect(host: &Host, ticket: &Ticket, packets: Vec<Span>) -> Result<Vec<u8>, String> {
    let mut analyst = host.connect(1, ANALYST);
    analyst.offered = packets;
    analyst.request(&ClientRequest::Collect(ticket.run))
}

fn spans(packets: &[Vec<u8>]) -> Vec<Span> {
    packets.iter().map(|packet| Span::of(packet)).collect()
}

#[test]
fn a_run_that_has_begun_ends_with_its_agreement() {
    for subject in Subject::all() {
        for (now_micros, has_expired) in [(6 * DAY_MICROS - 1, false), (6 * DAY_MICROS, true)] {
            let (mut host, ticket) = start(&subject);
            let packets = run_task(&host, &ticket).unwrap();
            host.now_micros = now_micros;
            let (task, result) =
                (run_task(&host, &ticket), collect(&host, &ticket, spans(&packets)));
            for refusal in [task.err(), result.err()] {
                assert_eq!(
                    refusal.map(|why| why.contains("has expired")),
                    has_expired.then_some(true)
                );
            }
        }
    }
}

#[test]
fn a_packet_cannot_lie_within_the_enclave_or_have_another_length() {
    for subject in Subject::all() {
        let lies: [&dyn Fn(Span) -> Span; 4] = [
            &|span| Span { address: subject.inside, ..span },
            &|span| Span { bytes: span.bytes - 1, ..span },
            &|span| Span { bytes: 0, ..span },
            &|span| Span { bytes: u64::MAX, ..span },
        ];
        for lie in lies {
            let (host, ticket) = start(&subject);
            let packets = run_task(&host, &ticket).unwrap();
            let offered = spans(&packets).into_iter().map(lie).collect();
            let refusal = collect(&host, &ticket, offered).unwrap_err();
            assert!(refusal.contains("dropped, repeated, altered"), "{refusal}");
        }
    }
}
