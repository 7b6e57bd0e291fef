//! ledger MODE: threads that post entries to a shared ledger. The modes are `slow-audit`, `crossed-transfers`,
//! `kept-receipts` and `healthy`.
use std::collections::HashMap;
use std::sync::{Barrier, Mutex, RwLock};
use std::thread;
use std::time::Duration;

const CLERKS: u64 = 3;
const ACCOUNTS: u64 = 64;

#[derive(Default)]
struct Ledger {
    balances: RwLock<HashMap<u64, u64>>,
    receipts: Mutex<Vec<String>>,
    payable: Mutex<u64>,
    receivable: Mutex<u64>,
}

fn pause(ms: u64) {
    thread::sleep(Duration::from_millis(ms));
}

impl Ledger {
    fn post(&self, entry: u64) {
        *self.balances.write().unwrap().entry(entry % ACCOUNTS).or_insert(0) += entry;
    }

    fn file_receipt(&self, entry: u64, most: usize) {
        let mut receipts = self.receipts.lock().unwrap();

        if receipts.len() >= most {
            receipts.clear();
        }
        receipts.push(format!("{:02000}", entry));
    }

    fn audit_balances(&self, ms: u64) {
        let balances = self.balances.read().unwrap();

        if ms > 0 && !balances.is_empty() {
            pause(ms);
        }
    }
}

fn move_funds(from: &Mutex<u64>, to: &Mutex<u64>, both_begun: &Barrier) {
    let source = from.lock().unwrap();

    both_begun.wait();
    *to.lock().unwrap() += *source;
}

fn main() {
    let mode = std::env::args().nth(1).expect("a mode");
    let ledger = &Ledger::default();
    let both_begun = &Barrier::new(2);
    let most_receipts = if mode == "kept-receipts" { usize::MAX } else { 8 };

    thread::scope(|scope| {
        for _ in 0..CLERKS {
            scope.spawn(move || {
                for entry in 0.. {
                    ledger.post(entry);
                    ledger.file_receipt(entry, most_receipts);
                    pause(5);
                }
            });
        }
        if mode == "crossed-transfers" {
            scope.spawn(move || move_funds(&ledger.payable, &ledger.receivable, both_begun));
            scope.spawn(move || move_funds(&ledger.receivable, &ledger.payable, both_begun));
        }
        println!("ready");
        loop {
            ledger.audit_balances(if mode == "slow-audit" { 40 } else { 0 });
            pause(10);
        }
    });
}
