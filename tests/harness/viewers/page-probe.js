// Uses the HTML export as a reader would, and leaves what it saw in the page as JSON. The address's query is what it
// types into each flame graph's search.
(() => {
	const faults = [];
	const all = (selector, within = document) => [...within.querySelectorAll(selector)];
	const texts = (selector, within) => all(selector, within).map((node) => node.textContent);

	addEventListener('error', (event) => faults.push(`throws ${event.message}`));
	addEventListener('securitypolicyviolation', (event) => faults.push(`asks for ${event.blockedURI}`));
	window.alert = () => faults.push('runs a name as a script');

	function point(node, type, share) {
		const box = node.getBoundingClientRect();
		node.dispatchEvent(new PointerEvent(type, {clientX: box.left + box.width * share, clientY: box.top + 2, bubbles: true}));
	}

	function useFlame(section) {
		const boxes = () => all('.flame div', section);
		const search = section.querySelector('input');
		const reset = section.querySelector('button');
		const seen = {root: boxes()[0].textContent, labels: texts('.flame div', section), boxes: boxes().length};

		search.value = decodeURIComponent(location.search.slice(1));
		search.dispatchEvent(new Event('input'));
		seen.matched = section.querySelector('.matched').textContent;
		seen.highlighted = all('.match', section).length;

		const narrowest = boxes().reduce((a, b) => (b.offsetWidth <= a.offsetWidth ? b : a));
		narrowest.click();
		const widths = boxes().filter((box) => box.style.top === narrowest.style.top).map((box) => box.style.width);
		if (reset.disabled || widths.join() !== '100%') faults.push('does not zoom to a frame');
		reset.click();
		if (boxes().length !== seen.boxes) faults.push('does not zoom out of a frame');
		return seen;
	}

	function useTimeline(section) {
		const canvases = all('canvas', section).slice(0, 12);
		const picture = () => canvases.map((canvas) => canvas.toDataURL()).join();
		const whole = picture();
		const painted = canvases.filter((canvas) =>
			canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean));
		const tooltips = canvases.map((canvas) => {
			point(canvas, 'pointermove', 0.5);
			return texts('.tooltip div').join('; ');
		});

		point(canvases[0], 'pointerdown', 0.2);
		point(canvases[0], 'pointerup', 0.4);
		if (picture() === whole) faults.push('does not zoom the timeline');
		section.querySelector('button').click();
		if (picture() !== whole) faults.push('does not zoom out of the timeline');
		return {lanes: texts('.name', section).filter(Boolean), blank: canvases.length - painted.length, tooltips};
	}

	addEventListener('load', () => {
		const seen = {faults};
		try {
			const timeline = document.getElementById('timeline');
			if (timeline) seen.timeline = useTimeline(timeline); // first: a scroll bar would change its width
			all('.scroll > button').forEach((more) => more.click());
			all('th[tabindex]:first-child').forEach((heading) => heading.click());
			all('tr[aria-expanded="false"]:nth-child(-n + 6)').forEach((row) => row.click());
			seen.text = document.body.innerText;
			seen.flames = Object.fromEntries(all('section[id^="flame-"]').map((s) => [s.id.slice(6), useFlame(s)]));
			if (all('b, img, [src], [href]:not([href^="#"])').length || document.scripts.length !== 3)
				faults.push('has markup that is not its own');
			if (/NaN|undefined|\[object /.test(seen.text)) faults.push(`shows a broken value: ${seen.text}`);
		} catch (error) {
			faults.push(`cannot be used: ${error.stack}`);
		}
		const result = document.createElement('pre');
		result.id = 'probe';
		result.textContent = JSON.stringify(seen).replace(/[<>&\u00a0]/g, (c) => `\\u00${c.charCodeAt(0).toString(16)}`);
		document.body.append(result);
	});
})();
