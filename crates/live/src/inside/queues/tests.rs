//! The hooks for queues, against a mock runtime.

use super::mock_runtime::{Descriptor, EMPTY_MASK, Queue, Runtime};
use crate::rocr::{INVALID_ARGUMENT, INVALID_QUEUE_CREATION, SUCCESS};

const NEWEST: usize = 93;

#[track_caller]
fn assert_one_message(runtime: &Runtime, severity: &str, cause: &str) {
    let messages = runtime.messages();
    assert!(matches!(&*messages, [only] if only.starts_with(severity) && only.contains(cause)), "{messages:?}");
}

#[test]
fn only_the_entries_that_a_table_has_are_hooked() {
    let (counted, all) = ([68, 76, 77], [68, 76, 77, 86]);
    for (entries, hooked) in [(68, &[][..]), (76, &[]), (78, &counted), (86, &counted), (87, &all), (NEWEST, &all)] {
        let runtime = Runtime::start(entries, true);
        assert_eq!(runtime.hooked(), hooked, "with {entries} entries");
        assert!(runtime.is_dispatch_seen(runtime.create_plain()));
        assert_eq!(runtime.queues()[0].shape, [64, 0, 5, 6]);
        assert!(runtime.messages().is_empty());
    }
}

#[test]
fn a_compute_descriptor_is_intercepted_with_its_settings_and_others_pass_through() {
    let runtime = Runtime::start(NEWEST, true);
    let compute = Descriptor::compute().with(12, 2).with(16, 0x10).with(24, 0x20).with(48, 1).with(52, 256);
    let sdma_in_device_memory = Descriptor::compute().with(0, 1 | 1 << 16).with(4, 1);
    let mut batch = [sdma_in_device_memory, compute.with_mask(&[0xf, 0xf0])];
    assert_eq!(runtime.create(&mut batch), SUCCESS);
    let expected = Queue {
        shape: [64, 1, 256, u32::MAX],
        callback: [0x10, 0x20],
        priority: Some(2),
        cu_mask: vec![0xf, 0xf0],
        is_intercepted: true,
        ..Queue::default()
    };
    assert_eq!(runtime.queues(), [Queue::default(), expected]);
    assert_eq!(batch.each_ref().map(Descriptor::queue), [1, 2]);
    assert!(runtime.is_dispatch_seen(2));
    assert!(runtime.messages().is_empty());
}

#[test]
fn a_failed_descriptor_leaves_no_queue_and_does_not_stop_the_batch() {
    let runtime = Runtime::start(NEWEST, true);
    let new = Descriptor::compute;
    let mut batch = [new().with_mask(&[0]).with(32, 99), new().with(8, 100), new()];
    assert_eq!(runtime.create(&mut batch), EMPTY_MASK);
    assert_eq!(batch.each_ref().map(Descriptor::queue), [0, 0, 2]);
    assert!(runtime.queues()[0].is_destroyed && runtime.is_dispatch_seen(2));
    for (offset, value) in [(8, 0), (8, 32), (12, 3), (56, 32)] {
        assert_eq!(runtime.create(&mut [new().with(offset, value)]), INVALID_ARGUMENT);
    }
    assert_eq!(runtime.create(&mut []), INVALID_ARGUMENT);
    assert!(runtime.messages().is_empty());
}

#[test]
fn a_descriptor_that_is_not_understood_is_refused_with_the_cause() {
    let cases = [(0, 2, "version 2"), (0, 1 | 5 << 16, "flags 0x4"), (72, 3, "traffic class 3"), (92, 1, "reserved")];
    for (offset, value, cause) in cases {
        let runtime = Runtime::start(NEWEST, true);
        assert_eq!(runtime.create(&mut [Descriptor::compute().with(offset, value)]), INVALID_QUEUE_CREATION);
        assert_eq!(runtime.queues(), []);
        assert_one_message(&runtime, "error", cause);
    }
}

#[test]
fn nothing_is_read_after_a_descriptor_of_unknown_size() {
    let runtime = Runtime::start(NEWEST, true);
    let mut batch = [Descriptor::compute(), Descriptor::compute().with(0, 3), Descriptor::compute()];
    assert_eq!(runtime.create(&mut batch), INVALID_QUEUE_CREATION);
    assert_eq!(batch.each_ref().map(Descriptor::queue), [1, 0, 0]);
}

#[test]
fn a_ring_in_device_memory_gets_a_warning_and_the_queue_is_intercepted() {
    let runtime = Runtime::start(NEWEST, true);
    let mut batch = [(); 2].map(|()| Descriptor::compute().with(0, 1 | 1 << 16));
    assert_eq!(runtime.create(&mut batch), SUCCESS);
    assert!(batch.iter().all(|it| runtime.is_dispatch_seen(it.queue())));
    assert_one_message(&runtime, "warning", "DEVICE_MEM_RING_BUF");
}

#[test]
fn a_counted_queue_is_intercepted_with_its_priority() {
    let runtime = Runtime::start(NEWEST, true);
    let queue = runtime.acquire(0, 0).unwrap();
    let expected = Queue {
        shape: [16384, 0, 0, 0],
        callback: [0, 7],
        priority: Some(0),
        is_profiled: true,
        is_intercepted: true,
        ..Queue::default()
    };
    assert_eq!(runtime.queues(), [expected]);
    assert!(runtime.is_dispatch_seen(queue));
    assert_eq!([queue, runtime.create_plain()].map(|it| runtime.use_count(it)), [1, u32::MAX]);
    assert_eq!(runtime.acquire(3, 0), Err(INVALID_ARGUMENT));
    assert_eq!(runtime.acquire(1, 8), Err(INVALID_QUEUE_CREATION));
    assert_one_message(&runtime, "error", "flags 0x8");
}

#[test]
fn a_counted_queue_is_reused_only_after_its_release_and_for_the_same_priority() {
    let runtime = Runtime::start(NEWEST, true);
    assert_eq!([runtime.acquire(1, 0), runtime.acquire(1, 0)], [Ok(1), Ok(2)]);
    assert_eq!([runtime.release(1), runtime.release(1)], [SUCCESS, INVALID_ARGUMENT]);
    assert_eq!([runtime.acquire(2, 0), runtime.acquire(1, 0)], [Ok(3), Ok(1)]);
    assert!(!runtime.queues()[0].is_destroyed && runtime.is_dispatch_seen(1));
}

#[test]
fn a_longer_table_is_reported_once_and_only_if_dispatches_are_intercepted() {
    let runtime = Runtime::start(NEWEST + 1, false);
    assert!(runtime.hooked().is_empty() && runtime.messages().is_empty());
    drop(runtime);

    let runtime = Runtime::start(NEWEST + 1, true);
    assert_eq!(runtime.hooked(), [68, 76, 77, 86]);
    assert_one_message(&runtime, "warning", "AmdExtTable has 94 entries, of which wavetap knows 93");
    drop(runtime);

    assert!(Runtime::start(NEWEST + 1, true).messages().is_empty());
}
