//! The figures that are read from Kafka in the background. Each method gives the last, and asks for the next.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use dropgate_config::Route;
use dropgate_gate::Monitor;
use dropgate_operator::dlq::{Index, KindCounts};
use dropgate_operator::fleet::{ConsumerSurvey, DoorRefusals, RouteTraffic, SurveyedConsumer, TrafficSurvey};
use dropgate_operator::{RouteAdmin, stages};
use dropgate_schemas::Sensitive;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::background::{Latest, Worker};

/// A survey of all routes takes at most one part in five of a thread's time, however many there are.
const PAUSE_FACTOR: u32 = 4;

pub(crate) struct Surveys {
    this: Weak<Self>,
    monitor: Monitor,
    stopping: watch::Receiver<bool>,
    routes: HashMap<String, RouteCache>,
    /// These two go through all routes, one after another.
    letters_worker: Worker,
    traffic_worker: Worker,
    consumers_worker: Worker,
    consumers: Mutex<Latest<Vec<SurveyedConsumer>>>,
    doors_worker: Worker,
    door_refusals: Mutex<Latest<HashMap<String, Arc<KindCounts>>>>,
}

struct RouteCache {
    index: Index,
    /// Counts the route's letters while the console shows it.
    letters_worker: Worker,
    /// Held during a count.
    counting: Mutex<()>,
    /// The counts themselves are in the index, which has them before the count ends.
    last_count: Mutex<Latest<()>>,
    traffic: Mutex<Latest<RouteTraffic>>,
}

impl Surveys {
    pub fn new(monitor: Monitor, stopping: watch::Receiver<bool>) -> Arc<Self> {
        let cache = || RouteCache {
            index: Index::default(),
            letters_worker: Worker::new("letter-counter", 0),
            counting: Mutex::default(),
            last_count: Mutex::default(),
            traffic: Mutex::default(),
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            routes: monitor.project().config.routes.iter().map(|route| (route.name.clone(), cache())).collect(),
            monitor,
            stopping,
            letters_worker: Worker::new("letter-counter", PAUSE_FACTOR),
            traffic_worker: Worker::new("traffic-survey", PAUSE_FACTOR),
            consumers_worker: Worker::new("stage-survey", PAUSE_FACTOR),
            consumers: Mutex::default(),
            doors_worker: Worker::new("door-survey", PAUSE_FACTOR),
            door_refusals: Mutex::default(),
        })
    }

    pub fn index(&self, route: &str) -> &Index {
        &self.routes[route].index
    }

    fn request(&self, worker: &Worker, mut job: impl FnMut(&Self) -> bool + Send + 'static) {
        let this = self.this.clone();
        worker.request(move || this.upgrade().is_some_and(|this| !*this.stopping.borrow() && job(&this)));
    }

    /// A client whose work ends when the server stops.
    fn admin(&self, route: &Route) -> RouteAdmin {
        let stopping = self.stopping.clone();
        RouteAdmin::new(self.monitor.project(), route, Sensitive::Mask).on_progress(move |_, _| !*stopping.borrow())
    }

    fn recount(&self, route: &Route) -> bool {
        let cache = &self.routes[&route.name];
        let _counting = cache.counting.lock();
        let result = self.admin(route).refresh_index(&cache.index);
        cache.last_count.lock().set(result)
    }

    /// Has a route's index brought up to date.
    pub fn request_count(&self, route: &Route) {
        if !route.observes {
            let own = route.clone();
            self.request(&self.routes[&route.name].letters_worker, move |this| this.recount(&own));
        }
    }

    /// A route's open letters, of gates and stages.
    pub fn letters(&self, route: &Route) -> Latest<KindCounts> {
        self.request_count(route);
        self.last_letters(&route.name)
    }

    /// The same for every route that has letters, at a slower pace.
    pub fn letters_of_all(&self) -> HashMap<&str, Latest<KindCounts>> {
        self.request(&self.letters_worker, |this| {
            let project = this.monitor.project();
            let mut has_any = false;
            for route in project.config.routes.iter().filter(|route| !route.observes) {
                has_any |= this.recount(route);
            }
            has_any
        });
        self.routes.keys().map(|route| (route.as_str(), self.last_letters(route))).collect()
    }

    fn last_letters(&self, route: &str) -> Latest<KindCounts> {
        let cache = &self.routes[route];
        let Latest { at, failure, .. } = cache.last_count.lock().clone();
        Latest { value: cache.index.counts().filter(|_| failure.is_none()), at, failure }
    }

    /// By route. That of the route `dropgate` is never looked at.
    pub fn traffic(&self) -> HashMap<&str, Latest<RouteTraffic>> {
        let mut surveys = HashMap::<String, TrafficSurvey>::new();
        self.request(&self.traffic_worker, move |this| {
            let project = this.monitor.project();
            let mut has_any = false;
            for route in project.config.routes.iter().filter(|route| !route.is_built_in()) {
                let traffic = surveys.entry(route.name.clone()).or_default().look(&this.admin(route));
                has_any |= this.routes[&route.name].traffic.lock().set(traffic);
            }
            has_any
        });
        self.routes.iter().map(|(route, cache)| (route.as_str(), cache.traffic.lock().clone())).collect()
    }

    pub fn consumers(&self) -> Latest<Vec<SurveyedConsumer>> {
        let mut survey = ConsumerSurvey::default();
        self.request(&self.consumers_worker, move |this| {
            let latest = &this.consumers;
            let project = this.monitor.project();
            let surveyed = stages::list(&project, None).and_then(|consumers| {
                latest
                    .lock()
                    .value
                    .get_or_insert_with(|| Arc::new(consumers.iter().map(SurveyedConsumer::unmeasured).collect()));
                survey.look(&project, &consumers)
            });
            let mut latest = latest.lock();
            if let Err(cause) = &surveyed
                && latest.failure.is_none()
            {
                tracing::warn!(%cause, "cannot look at the stages and readers");
            }
            latest.set(surveyed)
        });
        self.consumers.lock().clone()
    }

    /// By route: the refusals at doors in the last hour.
    pub fn door_refusals(&self) -> Latest<HashMap<String, Arc<KindCounts>>> {
        let mut refusals = DoorRefusals::default();
        self.request(&self.doors_worker, move |this| {
            let project = this.monitor.project();
            let Some(route) = project.config.routes.iter().find(|route| route.is_built_in()) else { return false };
            let counts = refusals.catch_up(&this.admin(route)).map(HashMap::from_iter);
            this.door_refusals.lock().set(counts)
        });
        self.door_refusals.lock().clone()
    }

    /// The same for one route.
    pub fn door_refusals_on(&self, route: &str) -> Latest<KindCounts> {
        let Latest { value, at, failure } = self.door_refusals();
        Latest { value: value.map(|by_route| by_route.get(route).cloned().unwrap_or_default()), at, failure }
    }
}
