//! Starts the broker and the workers, and gives the workers alternating turns.

mod broker;
mod contender;
mod machine;
mod payloads;
mod process;
mod programs;
mod relay;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::broker::Broker;
use self::contender::{Contender, Costs};
use self::process::Process;
use self::programs::Programs;
use crate::client::Client;
use crate::job::Job;
use crate::load::{BURSTS_A_SECOND, Kind, LATENCY_RATE, LOADS, Load, QUICK, Route, TIMED_EVERY};
use crate::options::Options;
use crate::results::{Results, Sample};
use crate::timing::distance::Probes;

/// The usual batch size of accumulator studies, and Java's default.
const ALONE_BATCH_SIZE: usize = 16 * 1024;

pub fn run(options: &Options) -> Result<Results> {
    let mut plan = plan(options)?;
    let programs = Programs::build(plan.iter().flat_map(|(_, clients)| clients), options)?;
    let mut results = Results {
        machine: machine::describe()?,
        core_distance: String::new(),
        versions: programs.versions.clone(),
        rounds: options.rounds,
        seconds: options.seconds.as_secs_f64(),
        batch_size: options.batch_size,
        buffer_memory: options.buffer_memory,
        settings: options.set.clone(),
        samples: Vec::new(),
    };
    if options.resume {
        let earlier = Results::load(&options.output)?;
        (results.samples, results.core_distance) = (earlier.samples, earlier.core_distance);
        plan.retain(|(load, _)| results.samples.iter().all(|it| it.load != load.name));
        ensure!(
            !plan.is_empty(),
            "that run is complete: see it with --report"
        );
    }
    let started = Instant::now();
    let mut runner = Runner {
        options,
        programs,
        jvm: None,
        probes: Probes::default(),
        broker: Broker::start(plan[0].0.route)?,
        warm_routes: Vec::new(),
    };
    for (load, clients) in plan {
        eprintln!("[{:3} s] {}", started.elapsed().as_secs(), load.name);
        let samples = runner.measure(load, &clients);
        results
            .samples
            .extend(samples.with_context(|| format!("load {} failed", load.name))?);
        if load.kind == Kind::Accumulator {
            results.core_distance = runner.probes.summary();
        }
        // After every load, so that an interrupted run keeps what it has.
        results.save(&options.output)?;
    }
    eprintln!(
        "[{:3} s] saved to {}",
        started.elapsed().as_secs(),
        options.output.display()
    );
    Ok(results)
}

fn plan(options: &Options) -> Result<Vec<(&'static Load, Vec<Client>)>> {
    let wanted = if options.client.is_empty() {
        Client::value_variants()
    } else {
        &options.client
    };
    let plan: Vec<_> = LOADS
        .iter()
        .filter(|load| {
            options.load.is_empty() || options.load.iter().any(|name| load.is_called(name))
        })
        .filter(|load| !options.quick || QUICK.contains(&load.name))
        .map(|load| {
            let baseline = options.baseline.as_ref().map(|_| Client::Baseline);
            let clients = load.clients.iter().copied().chain(baseline);
            (load, Vec::from_iter(clients.filter(|c| wanted.contains(c))))
        })
        .filter(|(_, clients)| !clients.is_empty())
        .collect();
    ensure!(
        !plan.is_empty(),
        "none of those clients runs any of those loads"
    );
    Ok(plan)
}

struct Runner<'a> {
    options: &'a Options,
    programs: Programs,
    /// Kept from load to load for its compiled code, though not from the accumulator alone to the
    /// whole producer.
    /// Other clients get a new process for each load.
    jvm: Option<(Kind, Process)>,
    probes: Probes,
    broker: Broker,
    warm_routes: Vec<Route>,
}

impl Runner<'_> {
    fn measure(&mut self, load: &Load, clients: &[Client]) -> Result<Vec<Sample>> {
        let alone = load.kind == Kind::Accumulator;
        if !self.broker.has(load.route) {
            // Workers end with their cluster.
            self.jvm = None;
            self.broker = Broker::start(load.route)?;
        }
        if !alone && !self.warm_routes.contains(&load.route) {
            self.warm_up_broker(load.route)?;
        }
        let job = self.prepare(load)?;
        let mut contenders = Vec::new();
        for &client in clients {
            contenders.push(self.open(client, load, &job)?);
        }

        let (rounds, length) = (self.options.rounds, self.options.seconds);
        let (rounds, length) = if alone {
            (rounds * 3, length / 10)
        } else {
            (rounds, length)
        };
        let mut samples = Vec::new();
        for round in 0..rounds {
            if load.kind == Kind::Idle {
                samples.extend(idle(&contenders, load, round, length)?);
                continue;
            }
            for contender in &mut contenders {
                samples.push(self.turn(contender, load, round, length)?);
            }
            // Nobody always follows the same client.
            contenders.reverse();
        }

        for contender in contenders {
            if let Contender::Resident(mut worker) = contender {
                worker.close()?;
                if worker.client == Client::Java {
                    self.jvm = Some((load.kind, worker));
                }
            }
        }
        self.broker.delete_topics();
        Ok(samples)
    }

    /// Gives the broker's compiler large batches and then many small ones to work on.
    fn warm_up_broker(&mut self, route: Route) -> Result<()> {
        let plain = LOADS.iter().find(|load| load.name == "100B");
        let load = &Load {
            route,
            ..*plain.expect("it is listed")
        };
        let mut job = self.prepare(load)?;
        for batch_size in [self.options.batch_size, 4_096, self.options.batch_size] {
            job.batch_size = batch_size;
            let mut floor = self.open(Client::Floor, load, &job)?;
            for _ in 0..3 * self.broker.cluster.nodes().len() {
                self.turn(&mut floor, load, 0, Duration::from_secs(1))?;
            }
        }
        self.broker.delete_topics();
        self.warm_routes.push(route);
        Ok(())
    }

    fn prepare(&mut self, load: &Load) -> Result<Job> {
        let alone = load.kind == Kind::Accumulator;
        let dir = self.broker.cluster.dir();
        let values = payloads::write_values(dir, load.values)?;
        let keys = load.keyed.then(|| payloads::write_keys(dir)).transpose()?;
        let topics = if alone {
            vec![load.name.into()]
        } else {
            self.broker.create_topics(load)
        };
        let leaders = self.broker.leaders(&topics[0], load);
        let (rate, burst, timed_every) = match load.kind {
            Kind::Steady(rate) => (rate, rate / BURSTS_A_SECOND, TIMED_EVERY),
            Kind::Latency | Kind::Idle => (LATENCY_RATE, 1, 1),
            // A turn of one millisecond is then one record.
            Kind::Start => (1_000, 1, 1),
            _ => (0, 1, 1),
        };
        Ok(Job {
            accumulator_only: alone,
            bootstrap: leaders[0].clone(),
            ca: self.broker.ca(load.route),
            leaders,
            topics,
            partitions: load.partitions,
            values,
            keys,
            headers: Vec::from_iter(load.headers.iter().map(|&(n, v)| (n.into(), v.into()))),
            threads: load.threads,
            tasks: load.tasks,
            codec: load.codec.into(),
            linger_ms: load.linger_ms,
            batch_size: if alone {
                ALONE_BATCH_SIZE
            } else {
                self.options.batch_size
            },
            buffer_memory: self.options.buffer_memory,
            // Five requests in flight would otherwise limit them on a slow link.
            max_request_size: if load.route == Route::Distant {
                8 << 20
            } else {
                1 << 20
            },
            results: load.results,
            transactions: load.transactions,
            rate,
            burst,
            timed_every,
        })
    }

    /// A client that has warmed up on this load.
    fn open<'j>(&mut self, client: Client, load: &Load, job: &'j Job) -> Result<Contender<'j>> {
        let is_alone = |kind| kind == Kind::Accumulator;
        let warm = self.jvm.take_if(|(kind, _)| {
            client == Client::Java
                && load.kind != Kind::Start
                && is_alone(*kind) == is_alone(load.kind)
        });
        let half_seconds = match (client, &warm) {
            _ if load.kind == Kind::Start => 1,
            (Client::Java, None) => 20,
            (Client::Java, Some(_)) => 5,
            // The broker is slow on a partition's first few batches.
            _ if load.topics * load.partitions as usize >= 1_000 => 6,
            // So is its compiler on the coordinator's code.
            _ if load.transactions.is_some() => 6,
            _ if matches!(load.kind, Kind::Latency | Kind::Steady(_)) => 2,
            _ => 1,
        };
        let mut command = (self.programs).command(client, load, &self.broker.cluster, job)?;
        let mut contender = match load.kind {
            Kind::File if client != Client::Floor => {
                Contender::Reading(client, command, payloads::write_input(job)?)
            }
            Kind::Start => Contender::Starting(client, command, job),
            _ => {
                let mut worker = match warm {
                    Some((_, worker)) => worker,
                    None => Process::spawn(client, &mut command)?,
                };
                worker.open(job)?;
                Contender::Resident(worker)
            }
        };
        for _ in 0..half_seconds {
            self.turn(&mut contender, load, 0, Duration::from_millis(500))?;
        }
        Ok(contender)
    }

    fn turn(
        &mut self,
        contender: &mut Contender<'_>,
        load: &Load,
        round: u32,
        length: Duration,
    ) -> Result<Sample> {
        let client = contender.client();
        let mut probe = || {
            (load.kind == Kind::Accumulator)
                .then(|| self.probes.take())
                .flatten()
        };
        let (before, bytes_before) = (probe(), machine::loopback_bytes()?);
        let Costs {
            turn,
            cpu_nanos,
            io_thread_nanos,
            peak_bytes,
        } = contender.take_turn(length)?;
        let (after, wire_bytes) = (probe(), machine::loopback_bytes()? - bytes_before);
        if load.kind != Kind::Accumulator {
            let stored = self.broker.take_new_records()?;
            // Each commit adds a marker to the partitions that it has written to.
            let markers = match load.transactions.map(|it| it.length_ms) {
                None => 0..=0,
                Some(_) if matches!(client, Client::CasPlain | Client::Floor) => 0..=0,
                Some(0) => turn.records..=turn.records,
                Some(ms) => 0..=(length.as_millis() as u64 / ms + 1) * u64::from(load.partitions),
            };
            ensure!(
                (stored.checked_sub(turn.records)).is_some_and(|extra| markers.contains(&extra)),
                "{client} sent {} records, and the broker has {stored}",
                turn.records
            );
        }
        Ok(Sample {
            load: load.name.into(),
            client,
            round,
            records: turn.records,
            nanos: turn.nanos,
            cpu_nanos,
            io_thread_nanos,
            peak_bytes,
            wire_bytes,
            latency_nanos: turn.latency_nanos,
            core_round_trip_nanos: [before, after],
        })
    }
}

/// Watches all the workers at once while their producers are connected and have nothing to send.
fn idle(all: &[Contender<'_>], load: &Load, round: u32, length: Duration) -> Result<Vec<Sample>> {
    let workers = all.iter().filter_map(|contender| match contender {
        Contender::Resident(worker) => Some(worker),
        _ => None,
    });
    let before: Vec<_> = workers
        .clone()
        .map(Process::cpu_nanos)
        .collect::<Result<_>>()?;
    std::thread::sleep(length);
    let sample = |(worker, before): (&Process, u64)| {
        Ok(Sample {
            load: load.name.into(),
            client: worker.client,
            round,
            records: 0,
            nanos: length.as_nanos() as u64,
            cpu_nanos: worker.cpu_nanos()? - before,
            io_thread_nanos: 0,
            peak_bytes: worker.peak_bytes()?,
            wire_bytes: 0,
            latency_nanos: [0; 3],
            core_round_trip_nanos: [None; 2],
        })
    };
    workers.zip(before).map(sample).collect()
}
