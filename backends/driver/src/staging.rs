//! Lends host arrays to a kernel on the GPU.
//!
//! Arrays whose byte spans overlap share one image of those bytes, at the same alignment, so the
//! kernel sees the same strides and the same aliasing as it would on the host.

use std::ops::Range;

use treadle_runtime::{Arguments, Error, HostArray, Image, LaunchPlan, Stream};

use crate::context::Current;

/// An array is uploaded with its gaps while they make it no more than this many times larger.
const SPARSENESS_LIMIT: u64 = 4;

/// A host array and its image on the GPU.
pub(crate) struct Staged {
    host: HostArray,
    image: HostArray,
    is_written: bool,
}

impl Current {
    /// Uploads the arguments that are in host memory and points their words at the images.
    pub fn stage(
        &self,
        plan: &LaunchPlan,
        arguments: &mut Arguments,
        stream: Stream,
    ) -> Result<Vec<Staged>, Error> {
        let buffers = || {
            let buffers = arguments.buffers.iter();
            buffers.filter(|b| b.array.residence.is_host() && b.array.byte_count() > 0)
        };
        let mut staged: Vec<Staged> = Vec::new();
        for span in merge(buffers().map(|buffer| buffer.array.byte_span()).collect()) {
            let memory = Image::of(span.clone(), |bytes| self.allocate_temporary(bytes, stream))?;
            for buffer in buffers().filter(|buffer| span.contains(&buffer.array.address)) {
                let (host, image) = (&buffer.array, memory.view(&buffer.array));
                arguments.words[buffer.word] = image.address;
                let is_written = host.writable && plan.may_write(buffer.word);
                let twin = staged.iter_mut().find(|twin| twin.host.is_same_view(host));
                if let Some(twin) = twin {
                    twin.is_written |= is_written;
                    twin.host.writable |= is_written;
                    continue;
                }
                self.upload(&image, host, stream)?;
                staged.push(Staged { host: host.clone(), image, is_written });
            }
        }
        Ok(staged)
    }

    fn upload(&self, image: &HostArray, host: &HostArray, stream: Stream) -> Result<(), Error> {
        let span = host.byte_span();
        let bytes = span.end - span.start;
        if bytes / SPARSENESS_LIMIT > host.byte_count() {
            return self.copy(image, host, stream);
        }
        self.copy_bytes(image.byte_span().start, span.start, bytes, stream)
    }

    /// Queues the copy back of every array that the kernel may have written, gaps left alone.
    pub fn unstage(&self, staged: Vec<Staged>, stream: Stream) -> Result<(), Error> {
        let mut written = staged.iter().filter(|staged| staged.is_written);
        written.try_for_each(|staged| self.copy(&staged.host, &staged.image, stream))
    }
}

/// The fewest disjoint spans that cover the same bytes.
fn merge(mut spans: Vec<Range<u64>>) -> Vec<Range<u64>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, merged| {
        let overlaps = next.start < merged.end;
        if overlaps {
            merged.end = merged.end.max(next.end);
        }
        overlaps
    });
    spans
}

#[cfg(test)]
mod tests {
    #[test]
    fn spans_merge_only_where_they_overlap() {
        let spans = vec![30..40, 0..20, 5..10, 15..30, 35..50];
        assert_eq!(super::merge(spans), [0..30, 30..50]);
    }
}
